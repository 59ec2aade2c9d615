use std::fs;

use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use percent_encoding::percent_decode_str;
use salver_storage::Store;
use serde_json::json;

use crate::support::{
    MIB, env, failure, gzip,
    minio::{Minio, PASSWORD, REGION, USER},
    noise,
    peer::Peer,
    proxy::{Fault, Proxy},
    pulled,
    server::{Server, file},
    tar,
    upload::assert_uploads,
};

#[tokio::test]
async fn a_path_picks_an_object_or_a_folder_but_no_sibling() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let weights = noise(20 * MIB + 1);
    minio.put("m/weights.bin", weights.clone()).await;
    for key in [
        "m/config.json",
        "m/sub/a b+c%20é&.txt",
        "m-hf/other.bin",
        "m.txt",
    ] {
        minio.put(key, key).await;
    }
    minio.put("m/folder/", "").await;
    minio.put("m/empty", "").await;
    minio.put("m/old_$folder$", "").await;
    minio.put("packed/_SUCCESS", "").await;
    minio
        .put(
            "packed/model.tar.gz",
            gzip(&tar(&[("1/model.onnx", b"onnx")])),
        )
        .await;
    let env = minio.env();

    for uri in ["s3://models/m", "s3://models/m/"] {
        let model = pulled(uri, &env).await;
        assert_eq!(
            model.names(),
            ["config.json", "empty", "sub/a b+c%20é&.txt", "weights.bin"]
        );
        assert_eq!(
            model.read("sub/a b+c%20é&.txt"),
            "m/sub/a b+c%20é&.txt".as_bytes()
        );
        assert!(model.read("weights.bin") == weights);
    }
    assert_eq!(
        pulled("s3://models/m/config.json", &env).await.names(),
        ["config.json"]
    );
    assert_eq!(
        pulled("s3://models/packed", &env).await.names(),
        ["1/model.onnx", "_SUCCESS"]
    );
    assert_eq!(pulled("s3://models/m/empty", &env).await.read("empty"), b"");

    let filtered = env
        .with("STORAGE_ALLOW_PATTERNS", r#"["*.txt", "*.json"]"#)
        .with("STORAGE_IGNORE_PATTERNS", "m.*");
    assert_eq!(
        pulled("s3://models", &filtered).await.names(),
        ["m/config.json", "m/sub/a b+c%20é&.txt"]
    );
    assert!(
        failure("s3://models/m-hf", &filtered)
            .await
            .contains("patterns")
    );
}

#[tokio::test]
async fn the_tree_is_kserves_but_for_siblings_and_empty_objects() {
    let (Some(minio), Some(peer)) = (Minio::start(false).await, Peer::find()) else {
        return;
    };
    for key in [
        "m/config.json",
        "m/1/a b+c%20é&.txt",
        "m/.hidden",
        "faults/a",
        "faults-hf/b",
    ] {
        minio.put(key, key).await;
    }
    minio.put("m/weights.bin", noise(9 * MIB)).await;
    minio
        .put(
            "packed/model.tar.gz",
            gzip(&tar(&[("1/model.onnx", b"onnx")])),
        )
        .await;
    minio.put("faults/__init__.py", "").await;

    let uris = [
        "s3://models/m",
        "s3://models/m/",
        "s3://models/m/config.json",
        "s3://models/packed",
    ];
    peer.assert_same_trees(&uris, &minio.variables()).await;
    assert_eq!(
        peer.pull(&["s3://models/faults"], &minio.variables()).await[0].names(),
        ["-hf/b", "a"]
    );
    assert_eq!(
        pulled("s3://models/faults", &minio.env()).await.names(),
        ["__init__.py", "a"]
    );
}

#[tokio::test]
async fn a_listing_is_read_to_its_last_page() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let keys: Vec<_> = (0..1005)
        .map(|number| format!("many/{number:04}"))
        .collect();
    stream::iter(&keys)
        .for_each_concurrent(8, |key| minio.put(key, key.as_str()))
        .await;

    let model = pulled(
        "s3://models/many",
        &minio.env().with("AWS_DEFAULT_REGION", REGION),
    )
    .await;
    assert!(
        model
            .tree()
            .values()
            .map(Vec::as_slice)
            .eq(keys.iter().map(String::as_bytes))
    );
}

#[tokio::test]
async fn credentials_and_their_failures() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    minio.put("m/model.bin", "model").await;
    let (uri, keys) = ("s3://models/m", minio.env());

    assert_eq!(
        failure("s3://nowhere/m", &keys).await,
        r#"the bucket "nowhere" does not exist"#
    );
    assert_eq!(
        failure("s3://models/x", &keys).await,
        "there are no files at this location"
    );
    let denied = failure(
        uri,
        &keys.clone().with("AWS_SECRET_ACCESS_KEY", "wrong-SECRET"),
    )
    .await;
    assert!(
        denied.starts_with("access denied") && denied.contains("SignatureDoesNotMatch"),
        "{denied}"
    );
    assert!(
        failure(uri, &keys.clone().with("AWS_SESSION_TOKEN", "SECRET\nx"))
            .await
            .contains("control character")
    );
    assert!(
        failure(uri, &keys.clone().with("STORAGE_CONFIG", r#""SECRET""#))
            .await
            .starts_with("STORAGE_CONFIG")
    );

    let entry = json!({"type": "s3", "endpoint_url": minio.url, "access_key_id": USER, "secret_access_key": "old"});
    let overridden = (keys
        .with("AWS_ACCESS_KEY_ID", "nobody")
        .with("STORAGE_CONFIG", entry.to_string()))
    .with(
        "STORAGE_OVERRIDE_CONFIG",
        json!({"secret_access_key": PASSWORD}).to_string(),
    );
    assert_eq!(pulled(uri, &overridden).await.read("model.bin"), b"model");

    let anonymous = env([
        ("AWS_ENDPOINT_URL", &minio.url),
        ("awsAnonymousCredential", "True"),
    ]);
    assert!(failure(uri, &anonymous).await.starts_with("access denied"));
    minio.make_public().await;
    assert_eq!(pulled(uri, &anonymous).await.read("model.bin"), b"model");
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let Some(minio) = Minio::start(true).await else {
        return;
    };
    minio.put("model.bin", "model").await;
    let (uri, folder) = (
        "s3://models/model.bin",
        minio.folder.path().display().to_string(),
    );
    let bundle = format!("{folder}/cabundle.crt");
    fs::copy(format!("{folder}/public.crt"), &bundle).unwrap();

    assert!(
        failure(uri, &minio.env())
            .await
            .starts_with("cannot trust 127.0.0.1")
    );
    assert!(
        failure(
            uri,
            &minio.env().with("AWS_CA_BUNDLE", format!("{folder}/typo"))
        )
        .await
        .starts_with("AWS_CA_BUNDLE")
    );
    for trusting in [
        minio.env().with("AWS_CA_BUNDLE", &bundle),
        minio.env().with("SSL_CERT_FILE", &bundle),
        minio
            .env()
            .with("CA_BUNDLE_CONFIGMAP_NAME", "ca")
            .with("CA_BUNDLE_VOLUME_MOUNT_POINT", &folder),
        minio.env().with("S3_VERIFY_SSL", "0"),
    ] {
        assert_eq!(pulled(uri, &trusting).await.read("model.bin"), b"model");
    }
}

#[tokio::test]
async fn a_role_is_assumed_at_sts_and_not_at_the_store() {
    let sts = Server::start(|request| match request.field("RoleArn").as_deref() {
        Some("reader") => "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
            <SessionToken>session</SessionToken><SecretAccessKey>key</SecretAccessKey><AccessKeyId>ASIA</AccessKeyId>\
            <Expiration>2999-01-01T00:00:00Z</Expiration>\
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
            .into_response(),
        _ => (http::StatusCode::FORBIDDEN, format!("<Code>AccessDenied</Code>\n{:?}", request.body)).into_response(),
    })
    .await;
    let store = Server::start(|request| match request.uri.path() {
        "/models" => "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>m/a</\
                      Key><Size>5</Size><ETag>&quot;1&quot;</ETag></Contents></ListBucketResult>"
            .into_response(),
        _ => file(request, b"model", "1"),
    })
    .await;
    let token = tempfile::NamedTempFile::new().unwrap();
    fs::write(&token, "SECRET-jwt").unwrap();
    let env = env([
        ("AWS_ENDPOINT_URL", &store.url),
        ("AWS_ENDPOINT_URL_STS", &sts.url),
        (
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            token.path().to_str().unwrap(),
        ),
        ("AWS_ROLE_ARN", "reader"),
    ]);

    assert_eq!(pulled("s3://models/m", &env).await.read("a"), b"model");
    assert_eq!(sts.requests().len(), 1);
    for request in store.requests() {
        assert_eq!(request.header("x-amz-security-token"), Some("session"));
        assert!(
            request
                .header("authorization")
                .unwrap()
                .contains("Credential=ASIA/")
        );
    }
    let refused = failure("s3://models/m", &env.with("AWS_ROLE_ARN", "other")).await;
    assert!(
        refused.starts_with("no usable credentials") && refused.contains("AccessDenied"),
        "{refused}"
    );
}

#[tokio::test]
async fn a_proxy_may_rewrite_accept_encoding() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    minio.put("m/config.json", "{}").await;
    minio.put("m/weights.bin", noise(9 * MIB)).await;
    for number in 0..20 {
        minio
            .put(&format!("m/enough-for-a-compressed-listing-{number}"), "x")
            .await;
    }
    let proxy = Proxy::start(&minio.address, || Fault::Rewrite).await;
    let model = pulled(
        "s3://models/m",
        &minio.env().with("AWS_ENDPOINT_URL", &proxy.url),
    )
    .await;
    assert!(model.read("config.json") == b"{}" && model.read("weights.bin") == noise(9 * MIB));
}

#[tokio::test]
async fn a_stored_content_encoding_is_undone() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let (labelled, large) = ([("content-encoding", "gzip")], noise(20 * MIB));
    minio.put_with("m/large", &labelled, gzip(&large)).await;
    minio.put_with("m/small", &labelled, gzip(b"small")).await;
    minio
        .put_with("m/vocabulary.gz", &labelled, gzip(b"words"))
        .await;
    minio
        .put_with("m/mislabelled", &labelled, "plain".into())
        .await;
    let model = pulled("s3://models/m", &minio.env()).await;
    assert!(model.read("large") == large && model.read("vocabulary.gz") == gzip(b"words"));
    assert_eq!(
        [model.read("small"), model.read("mislabelled")],
        [b"small", b"plain"]
    );

    let limited = minio.env().with("SALVER_PULL_UNPACK_LIMIT", "1000000");
    assert!(
        failure("s3://models/m/large", &limited)
            .await
            .contains("more than the limit")
    );
}

/// MinIO cannot hold such a key. A unit test compares its signature with botocore's.
#[tokio::test]
async fn a_key_may_have_a_dot_for_a_folder() {
    let store = Server::start(|request| {
        match &*percent_decode_str(request.uri.path()).decode_utf8_lossy() {
            "/models" => "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>m/./x</\
                          Key><Size>5</Size><ETag>1</ETag></Contents></ListBucketResult>"
                .into_response(),
            "/models/m/./x" => file(request, b"model", "1"),
            _ => http::StatusCode::NOT_FOUND.into_response(),
        }
    })
    .await;
    let env = env([
        ("AWS_ENDPOINT_URL", &store.url),
        ("awsAnonymousCredential", "true"),
    ]);
    for uri in ["s3://models/m", "s3://models/m/./x"] {
        assert_eq!(
            pulled(uri, &env).await.tree(),
            [("x".to_owned(), b"model".to_vec())].into()
        );
    }
}

#[tokio::test]
async fn an_upload_is_whole_or_leaves_nothing() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    assert_uploads(Store::S3, "s3://models", &minio.env()).await;
    let unfinished = minio.get("models?prefix=uploaded%2Fedited&uploads=").await;
    assert!(!unfinished.contains("<Upload>"), "{unfinished}");
}
