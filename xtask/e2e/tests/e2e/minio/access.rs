//! Who may do what: policies, users, root's credentials and STS.

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, Writer, eventually, images,
    kind::{self, POLICY_BINDING, TENANT},
    load_image, manifests,
    minio::{ALIAS, Login, Mc},
    operator, test,
};
use serde_json::{Value, json};

use super::{NAME, edit, root, start};
use crate::{expect_output, expect_rest};

fn allowing(actions: &str, folder: &str) -> Value {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": [actions], "Resource": ["arn:aws:s3:::demo", format!("arn:aws:s3:::demo/{folder}*")]}]})
}

async fn may_write(mc: &Mc, allowed: &str, denied: &str) -> Result<()> {
    eventually("a write", async || mc.put(&format!("demo/{allowed}"), "text").await).await?;
    eventually("a denial", async || {
        ensure!(mc.put(&format!("demo/{denied}"), "text").await.is_err(), "{denied} was written");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn users_follow_their_secrets_and_root_changes_only_when_allowed() -> Result<()> {
    test("users", async |namespace| {
        let user = async |name: &str, password: &str| {
            let entries = [("CONSOLE_ACCESS_KEY", name), ("CONSOLE_SECRET_KEY", password), ("CONSOLE_POLICIES", "reports\n")];
            namespace.apply(&[manifests::secret("reporter", &entries)]).await?;
            Mc::through_service(namespace, &Login::new(name, password)).await
        };
        let policies = |folder| json!([{"name": "reports", "document": allowing("s3:*", folder)}, {"name": "broken", "document": {"Statement": "?"}}]);
        let note = json!({"name": "MINIO_SITE_NAME", "valueFrom": {"secretKeyRef": {"name": "store-user", "key": "CONSOLE_ACCESS_KEY"}}});
        start(namespace, (1, 1), json!({"policies": policies("daily/"), "users": [{"name": "reporter"}], "env": [note]})).await?;
        let first = user("first", "first-password").await?;
        may_write(&first, "daily/a", "other").await?;
        ensure!(namespace.exec("store-pool-0-0", "minio", &["sh", "-c", "echo $MINIO_SITE_NAME"]).await? == "demo\n");
        let status = namespace.get(TENANT, NAME).await?;
        ensure!(ballast_harness::finding(&status, "PolicyRefused")["field"] == "spec.policies[1]");

        edit(namespace, json!({"policies": [policies("weekly/")[0]]})).await?;
        may_write(&first, "weekly/a", "daily/b").await?;
        for (name, password) in [("first", "second-password"), ("other", "third-password")] {
            may_write(&user(name, password).await?, "weekly/a", "other").await?;
        }
        let retired = Mc::through_service(namespace, &Login::new("first", "second-password")).await?;
        eventually("the old key to be disabled", async || retired.buckets().await.err().context("it signs in")).await?;

        let writer = user("first", "fourth-password").await?;
        edit(namespace, json!({"policies": [policies("load")[0]]})).await?;
        writer.writes_during(change_root_and_image(namespace)).await?;
        expect_rest(namespace).await
    })
    .await
}

async fn change_root_and_image(namespace: &Namespace) -> Result<()> {
    let (old, pods) = (root(namespace).await?, namespace.incarnations().await?);
    let settings = "export MINIO_ROOT_USER=admin\nexport MINIO_ROOT_PASSWORD=another-password";
    namespace.apply(&[manifests::secret("store-configuration", &[("config.env", settings)])]).await?;
    namespace
        .wait(TENANT, NAME, "hold its restart", |tenant| {
            tenant["status"]["restart"]["waitsFor"] == "approval"
        })
        .await?;
    edit(namespace, json!({"buckets": [{"name": "demo"}, {"name": "meanwhile"}]})).await?;
    ensure!(old.buckets().await?.len() == 2 && namespace.incarnations().await? == pods);
    expect_output(namespace, &["restart", "tenant/store"], 0, "Released").await?;
    root(namespace).await?;
    ensure!(old.buckets().await.is_err(), "the old root signs in");

    load_image(images::MINIO_FORK).await?;
    edit(namespace, json!({"image": images::MINIO_FORK})).await?;
    ensure!(
        namespace.get(kind::POD, "store-pool-0-0").await?["spec"]["containers"][0]["image"]
            == images::MINIO_FORK
    );
    Ok(())
}

#[tokio::test]
async fn sts_gives_a_bound_service_account_its_policies_or_less() -> Result<()> {
    test("sts", async |namespace| {
        start(namespace, (1, 1), json!({})).await?;
        let spec = json!({"application": {"namespace": namespace.name, "serviceaccount": "default"}, "policies": ["reports"]});
        namespace.apply(&[manifests::object(POLICY_BINDING, "reports", json!({"spec": spec}))]).await?;
        namespace.wait_refused(POLICY_BINDING, "reports", "TargetMissing").await?;
        edit(namespace, json!({"policies": [{"name": "reports", "document": allowing("s3:*", "daily/")}]})).await?;
        namespace.wait_ready(POLICY_BINDING, "reports").await?;

        let url = format!("https://sts.{}.svc.cluster.local:4223/sts/{}", operator::namespace(), namespace.name);
        let token = async |account, audience| namespace.kubectl(&["create", "token", account, "--audience", audience]).await;
        let bound = token("default", "sts.min.io").await?;
        let anonymous = async || Mc::through_service(namespace, &Login::new("", "")).await;
        let mc = anonymous().await?.exchanging(&url, &bound)?;
        may_write(&mc, "daily/a", "other").await?;

        let authority = reqwest::Certificate::from_pem(namespace.cluster_authority().await?.as_bytes())?;
        let http = reqwest::Client::builder().tls_certs_only([authority]).build()?;
        let ask = async |token: &str, policy: &str| {
            let query = [("Action", "AssumeRoleWithWebIdentity"), ("WebIdentityToken", token.trim()), ("Policy", policy)];
            anyhow::Ok(http.post(&url).query(&query).send().await?.text().await?)
        };
        for (wish, allowed, denied) in [("daily/today/", "daily/today/a", "daily/b"), ("", "daily/b", "other")] {
            let answer = ask(&bound, &allowing("s3:*", wish).to_string()).await?;
            let part = |name: &str| answer.split('<').find_map(|tag| tag.strip_prefix(name)?.strip_prefix('>')).context(answer.clone());
            let login = Login { session: part("SessionToken")?.into(), ..Login::new(part("AccessKeyId")?, part("SecretAccessKey")?) };
            let mc = Mc::through_service(namespace, &login).await?;
            may_write(&mc, allowed, denied).await?;
            ensure!(mc.run(&["admin", "accesskey", "create", ALIAS]).await.is_err(), "it made itself a key of root's");
        }
        let outside = json!({"Statement": [{"Effect": "Allow", "Action": ["admin:*"]}]}).to_string();
        for (token, policy, code) in [
            (bound.clone(), &*outside, "AccessDenied"),
            (bound, "{", "MalformedPolicyDocument"),
            (token("store-sa", "sts.min.io").await?, "", "AccessDenied"),
            (token("default", "other").await?, "", "InvalidIdentityToken"),
        ] {
            let answer = ask(&token, policy).await?;
            ensure!(answer.contains(&format!("<Code>{code}<")), "{answer}");
        }
        Ok(())
    })
    .await
}
