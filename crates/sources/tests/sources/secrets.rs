//! Every secret is masked in every output, and no other text is masked.

use blackboard_sources::{Options, mask};

use crate::fixture::{Fixture, format_overview, generate_log, query_rows, search_pattern};

/// Each text contains `SECRET`. Tokens are built at run time, so that secret scanners ignore them.
pub fn list_secrets() -> Vec<String> {
    let key_line = "MIISECRET".repeat(7);
    let assembled = [
        format!("aws {}SECRET0123456789", "AKIA"),
        format!("github {}_SECRET0123456789abcdefghij", "ghp"),
        format!("groq {}_SECRET0123456789abcdefghij0123456789", "gsk"),
        format!("GET /bot123456789:{}SECRET0123456789abcdefghij0123456/getMe", "AA"),
        format!(
            "-----BEGIN RSA {0}-----\n{key_line}\nSECRET==\n-----END RSA {0}-----",
            "PRIVATE KEY"
        ),
        format!(
            r#"{{"pem":"-----BEGIN {0}-----\n{key_line}\nSECRET==\n-----END {0}-----\n"}}"#,
            "PRIVATE KEY"
        ),
    ];
    let literal = [
        "cannot reach postgres://app:SECRET@db:5432/shop",
        "postgres://app:aB3/SECRET@db",
        "open app:SECRET1@tcp(db:3306)/shop",
        "jdbc:oracle:thin:scott/SECRET@db:1521:orcl",
        "git clone https://SECRET0123456789abcdefghij@git.example/a.git",
        "Server=db; Uid=app; Pwd=SECRET1; Encrypt=yes",
        "ERROR DB_PASSWORD=SECRET1 was refused",
        "DB_PASSWORD=Xy&9SECRET",
        "export DB_PASS='SECRET two words'",
        "AZURE_OPENAI_KEY=SECRET0123456789abcd",
        r#"{"api_key": "SECRET 2"}"#,
        r#"{"msg":"{\\\"password\\\":\\\"SECRET\\\"}"}"#,
        r#"{"name":"DB_PASS","value":"SECRET1"}"#,
        "{'name': 'DB_PASSWORD', 'value': 'SECRET'}",
        "- name: DB_PASSWORD\n  value: SECRET",
        "<password>SECRET</password>",
        "connect(password=b'SECRET')",
        "password: |\n  SECRET\n  SECRET too",
        "api_key:\n  SECRET",
        "db_password,SECRET123",
        "Authorization: Bearer SECRET.abc",
        r#"{"Authorization":["Basic SECRET=="],"X-Api-Key":["SECRET"]}"#,
        r#"{"name": "Authorization", "value": "SECRET0123"}"#,
        "Set-Cookie: sid=SECRET; Path=/",
        "curl -sS -u deploy:SECRET https://ci.example",
        "mysql -h db -u app -pSECRET shop",
        "docker login -u ci -p SECRET registry.example",
        "sshpass -p SECRET ssh host",
        r#"["worker", "--password", "SECRET"]"#,
        "ALTER ROLE app PASSWORD 'SECRET'",
        "GET /map?key=SECRET0123456789abcd&zoom=3",
        "apiVersion: v1\ndata:\n  dsn: SECRET==\nkind: Secret\nmetadata:\n  name: db",
        r#"{"data":{"dsn":"SECRET=="},"kind":"Secret"}"#,
        r#"INFO applying {"kind":"Secret","data":{"dsn":"SECRET=="}}"#,
        "@@ -1,3 +1,3 @@\n kind: Secret\n data:\n-  url: SECRET\n+  url: SECRET2",
        " - name: DB_PASSWORD\n-  value: SECRET\n+  value: SECRET2",
        "   password: |\n+    SECRET",
        r#"{"msg":"loaded:\n  password: |\n    SECRET\n  user: ann"}"#,
        r#"{"value":"SECRET","name":"DB_PASSWORD"}"#,
        r#"{"Name":"/prod/db/password","Type":"SecureString","Value":"SECRET"}"#,
        r#"{"ParameterKey":"DBPassword","ParameterValue":"SECRET"}"#,
        r#"{"password":{"sensitive":true,"value":"SECRET"}}"#,
        r#"{"api_keys":["SECRET0123456789a","SECRET0123456789b"],"SecretString":"SECRET"}"#,
        "<name>fs.s3a.secret.key</name>\n<value>SECRET</value>",
        "<password><![CDATA[SECRET]]></password> <wsse:Password Type=\"a/b\">SECRET</wsse:Password>",
        "DB_PASSWORD_PROD=SECRET DB_PW=SECRET DB_PASSWORD=Ab(SECRET)",
        "user[password]=SECRET user%5Bpassword%5D=SECRET ?next=%2F%3Faccess_token%3DSECRET",
        "[password] => SECRET1",
        "Config { password: Some(\"SECRET\") }",
        "password = \"\"\"SECRET\"\"\"",
        "**Password:** `SECRET`",
        "~ password = \"SECRET\" -> \"SECRET2\"",
        "const apiKey: string = \"SECRET\"",
        "define('DB_PASSWORD', 'SECRET'); db.setPassword(\"SECRET\"); get(url, auth=(\"ann\", \"SECRET\"))",
        "[(b'authorization', b'Token SECRET'), ('X-Api-Key', 'SECRET1')]",
        "Uid=app;Password={SECRET;1};",
        "args:\n  - --password\n  - SECRET",
        "ENV DB_PASSWORD SECRET\nrequirepass SECRET\ndb:5432:shop:ann:SECRET",
        "machine host login ann password SECRETab12",
        "Incorrect API key provided: SECRETab12",
        "echo SECRET | docker login --password-stdin; keytool -storepass SECRET; sqlplus scott/SECRET@orcl",
        " name | password\n------+---------\n ann  | SECRET",
        "INSERT INTO users (name, password) VALUES ('ann', 'SECRET'), ('bob', 'SECRET2');",
    ];
    assembled.into_iter().chain(literal.map(String::from)).collect()
}

#[test]
fn every_secret_format_is_masked_idempotently() {
    for text in list_secrets() {
        let masked = mask(&text);
        assert!(
            !masked.contains("SECRET") && masked.lines().count() == text.lines().count(),
            "{masked}"
        );
        assert_eq!(mask(&masked), masked);
    }
}

#[test]
fn text_without_secrets_is_not_masked() {
    for text in [
        "password: required",
        "max_tokens=500 ms_per_token=12.5 tests_pass=1234567",
        "token expired at 02:00",
        "Each token: 150 cents",
        "--- PASS: TestLogin2 (0.00s)",
        "id-token: write\nexistingSecret: postgres-creds\njsonwebtoken: 9.0.2",
        "sync secret=kube-system/tls-cert-01 secret=arn:aws:secretsmanager:eu:1:db",
        "secret db-creds-v2 not found; token 4f2a9c1d7b revoked",
        "self.api_key = api_key",
        "fields = ('password', 'email'); {\"input_tokens\":12345678}",
        "- kind: Secret\n  type: Opaque\n- data:\n    level: debug\n  kind: ConfigMap",
        "PASSWORD=${DB_PASSWORD}",
        "https://example.com:8080/a@b",
        "could not read secret: permission denied",
        "failed to get secret: AccessDeniedException",
        "invalid token: signature mismatch",
        "open /etc/passwd: read-only file system",
        "password = os.environ[\"DB_PASSWORD\"]",
        "connect(user=user, password=password)",
        "secret:\n  secretName: db-credentials",
        "PWD=/home/app cache_key=user:1234567890123456",
        "DB_PASSWORD:  <set to the key 'password' in secret 'db'>  Optional: false",
        concat!("expected -----BEGIN ", "PRIVATE KEY----- in tls.key\nERROR the pool is exhausted"),
    ] {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn secrets_are_masked_in_every_query_at_any_file_size() {
    for line_count in [5, 100_000] {
        let secrets = list_secrets().into_iter().take(31).collect::<Vec<_>>().join("\n");
        let fixture = Fixture::with_file(
            "app.log",
            generate_log(line_count)
                + &secrets.replace("DB_PASSWORD=", "\x1b[36mDB_PASSWORD\x1b[0m="),
        );
        let (view, warnings) = fixture.load_path("", Options::default()).unwrap();
        for output in [
            format_overview(&view, 4000),
            search_pattern(&view, "masked|SECRET"),
            view.read_lines("app.log", line_count, Some(line_count + 99)).unwrap(),
            view.find_quote("app.log", "postgres://app:[masked]@db", None).unwrap().text,
            query_rows(&view, "SELECT message AS m FROM app ORDER BY line DESC LIMIT 40"),
        ] {
            assert!(output.contains("[masked]") && !output.contains("SECRET"), "{output}");
        }
        assert_eq!(search_pattern(&view, "SECRET"), "[matching lines: 0]");
        assert!(view.find_quote("app.log", "postgres://app:SECRET@db", None).is_err());
        assert!(warnings.contains("masked secrets in app.log"));

        let (unmasked, _) =
            fixture.load_path("", Options { mask: false, ..Options::default() }).unwrap();
        assert!(search_pattern(&unmasked, "app:SEC").contains("app:SECRET@db"));
    }
}

#[test]
fn secret_columns_are_masked_under_any_alias() {
    let view = Fixture::with_file("users.csv", "name,passwordHash,API Key (prod),token\n\nann,SECRET1,SECRET2,\nbob,SECRET3,SECRET4,SECRET5\n").load_view();
    assert_eq!(
        query_rows(
            &view,
            "SELECT max(passwordhash) a, max(api_key_prod) b, sum(token IS NULL) c FROM users"
        ),
        "a=[masked], b=[masked], c=1"
    );
    assert_eq!(
        search_pattern(&view, "bob"),
        "== users.csv\n4: bob,[masked],[masked],[masked]\n[matching lines: 1]"
    );
}

#[test]
fn secret_split_by_the_container_runtime_is_masked() {
    let log = "2027-01-02T02:00:00Z stdout P login password=SEC\n2027-01-02T02:00:00Z stdout F RET1 user=ann\n2027-01-02T02:00:01Z stdout F done\n";
    let lines = Fixture::with_file("0.log", log).load_view().read_lines("0.log", 1, None).unwrap();
    assert!(
        lines.ends_with(
            "login password=[masked] user=ann\n2: \n3: 2027-01-02T02:00:01Z stdout F done"
        ),
        "{lines}"
    );
}

#[test]
fn value_is_masked_by_a_name_that_has_no_keyword() {
    for name in ["db.pw", "dbPw", "admin pw"] {
        let view = Fixture::with_file(
            "settings.csv",
            format!("name,value\nregion,eu\n{name},Hunter2Hunter9\nzone,a\n"),
        )
        .load_view();
        assert!(!crate::fixture::search_pattern(&view, ".").contains("Hunter2"), "{name}");
    }
}
