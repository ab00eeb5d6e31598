//! Where in a file a field is written.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Spanned};

use crate::yaml;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub line: usize,
    pub column: usize,
}

impl Default for Place {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl From<Location> for Place {
    fn from(location: Location) -> Self {
        let number = |number: u64| usize::try_from(number).unwrap_or_default().max(1);
        Self { line: number(location.line()), column: number(location.column()) }
    }
}

/// A value's shape. An entry of a list has its index as its key.
#[derive(Default)]
pub(super) struct Node {
    text: String,
    children: Vec<(String, Place, Node)>,
}

/// One for each object that [`yaml::parse`] gives.
pub(super) fn of_objects(text: &str) -> Vec<(Place, Node)> {
    let (mut bytes, mut objects) = (text.as_bytes(), Vec::new());
    for document in serde_saphyr::read_with_options::<_, Spanned<Node>>(&mut bytes, yaml::options()).flatten()
    {
        let (place, mut node) = (document.defined.into(), document.value);
        let is_list = node.child("kind").is_some_and(|kind| kind.text.ends_with("List"));
        match node.children.iter_mut().find(|(key, ..)| key == "items" && is_list) {
            Some((.., items)) => {
                objects.extend(items.children.drain(..).map(|(_, place, item)| (place, item)));
            }
            None => objects.push((place, node)),
        }
    }
    objects
}

impl Node {
    /// The place of as much of `path` as is written. A key may hold dots, and an entry may be given by its name.
    pub fn locate(&self, path: &str) -> Option<Place> {
        let path = path.trim_start_matches('.');
        let steps = self.children.iter().filter_map(|(key, place, child)| {
            let name = child.child("name").map_or("", |name| &name.text);
            let spellings = [key.clone(), format!("[{key}]"), format!("[{name}]")];
            let mut rests = spellings.iter().filter_map(|step| path.strip_prefix(step.as_str()));
            Some((rests.find(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?, place, child))
        });
        let (rest, place, child) = steps.min_by_key(|(rest, ..)| rest.len())?;
        Some(child.locate(rest).unwrap_or(*place))
    }

    fn child(&self, key: &str) -> Option<&Self> {
        self.children.iter().find(|(other, ..)| other == key).map(|(.., child)| child)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Shape)
    }
}

struct Shape;

macro_rules! leaves {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, value: $scalar) -> Result<Node, E> {
            Ok(Node { text: value.to_string(), children: Vec::new() })
        }
    )*};
}

impl<'de> Visitor<'de> for Shape {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    leaves!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut node = Node::default();
        while let Some(entry) = entries.next_element::<Spanned<Node>>()? {
            node.children.push((node.children.len().to_string(), entry.defined.into(), entry.value));
        }
        Ok(node)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut node = Node::default();
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Node>()? {
            node.children.push((key.value, key.defined.into(), value));
        }
        Ok(node)
    }
}
