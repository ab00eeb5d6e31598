//! Findings, as a compiler would print them or as JSON.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{
    Verdict,
    places::{self, Place},
};
use crate::rules;

impl Verdict<'_> {
    fn resource(&self) -> Option<String> {
        let object = &self.source.objects[self.index?];
        Some(format!("{}/{}", rules::text(&object["kind"]), rules::text(&object["metadata"]["name"])))
    }
}

/// Every finding with its place, in the order of the files' lines.
fn placed<'a>(verdicts: &'a [Verdict<'a>]) -> Vec<(&'a Verdict<'a>, &'a Finding, Place)> {
    let mut all = Vec::new();
    for of_file in verdicts.chunk_by(|one, other| std::ptr::eq(one.source, other.source)) {
        let (source, first) = (of_file[0].source, all.len());
        let objects = std::cell::LazyCell::new(|| places::of_objects(&source.text));
        for (verdict, finding) in
            of_file.iter().flat_map(|verdict| verdict.findings.iter().map(move |finding| (verdict, finding)))
        {
            let place = match verdict.index {
                Some(index) => {
                    objects.get(index).map(|(start, node)| node.locate(&finding.field).unwrap_or(*start))
                }
                None => source.fault.as_ref().map(|(_, place)| *place),
            };
            all.push((verdict, finding, place.unwrap_or_default()));
        }
        all[first..].sort_by_key(|(.., place)| (place.line, place.column));
    }
    all
}

pub(super) fn text(verdicts: &[Verdict]) -> String {
    let (findings, mut text) = (placed(verdicts), String::new());
    for (verdict, finding, place) in &findings {
        let line = verdict.source.text.lines().nth(place.line - 1).unwrap_or_default();
        let start = line.char_indices().nth(place.column - 1).map_or(line.len(), |(offset, _)| offset);
        let word = line[start..].find([':', ' ', ',', '}']).unwrap_or(line.len() - start);
        let label = verdict.resource().map(|resource| format!("{} of {resource}", finding.field));
        let snippet = Snippet::source(line).line_start(place.line).path(&verdict.source.name);
        let level = if finding.is_error() { Level::ERROR } else { Level::WARNING };
        let group = (level.primary_title(&finding.cause).id(&finding.code))
            .element(snippet.annotation(AnnotationKind::Primary.span(start..start + word).label(label)))
            .element(Level::HELP.with_name("fix").message(&finding.fix));
        _ = writeln!(text, "{}\n", Renderer::plain().render(&[group]));
    }
    for (verdict, restarts) in
        verdicts.iter().flat_map(|verdict| verdict.restarts.iter().map(move |restarts| (verdict, restarts)))
    {
        let resource = verdict.resource().unwrap_or_default();
        _ = writeln!(
            text,
            "Applying {resource} restarts these pods, {}: {}\n",
            restarts.order,
            restarts.pods.join(", ")
        );
    }
    let errors = findings.iter().filter(|(_, finding, _)| finding.is_error()).count();
    let resources = verdicts.iter().filter(|verdict| verdict.index.is_some()).count();
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    _ = writeln!(
        text,
        "{}: {}, {}",
        count(resources, "resource"),
        count(errors, "error"),
        count(findings.len() - errors, "warning")
    );
    text
}

pub(super) fn json(verdicts: &[Verdict]) -> String {
    let finding = |(verdict, finding, place): (&Verdict, &Finding, Place)| {
        let mut entry = json!({"file": verdict.source.name, "line": place.line, "column": place.column, "resource": verdict.resource()});
        ballast_control::merge::overlay(&mut entry, &json!(finding));
        entry
    };
    let restarts = verdicts.iter().flat_map(|verdict| {
        verdict.restarts.iter().map(|restarts| json!({"resource": verdict.resource(), "order": restarts.order, "pods": restarts.pods}))
    });
    let findings: Value = placed(verdicts).into_iter().map(finding).collect();
    format!("{:#}\n", json!({"findings": findings, "restarts": restarts.collect::<Value>()}))
}
