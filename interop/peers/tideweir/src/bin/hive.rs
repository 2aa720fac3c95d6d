//! Calls a real Hive server. Usage: `hive metastore|server2|server2-http PORT`, or
//! `hive metastore-kerberos PORT LEAST_PROTECTION`.

use std::error::Error;

use tideweir_thrift::{CallError, Client, Kerberos, Protection, Sasl, Transport};

use crate::hive::{Column, Database, ExecuteRequest, FetchRequest, MetastoreClient, Numbers, OpenRequest, SqlClient};

tideweir_thrift::include_thrift!("hive");

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, port, rest @ ..] = &arguments[..] else { return Err("too few arguments".into()) };
    let (builder, address) = (Client::builder(), format!("localhost:{port}"));
    match mode.as_str() {
        "metastore" => metastore(builder.transport(Transport::Buffered).build(address)?.into()).await,
        "metastore-kerberos" => {
            let levels = [Protection::Authentication, Protection::Integrity, Protection::Privacy];
            let least = levels.into_iter().find(|level| rest == [level.to_string()]).ok_or("unknown protection")?;
            let service = if least == Protection::Integrity { "hive/_HOST@HIVE.TEST" } else { "hive" };
            metastore(builder.sasl(Kerberos::new(service).at_least(least)).build(address)?.into()).await
        }
        "server2-http" => over_http(&format!("http://{address}/cliservice")).await,
        _ => select_one(builder.sasl(Sasl::plain("ada", "tide")).build(address)?.into()).await,
    }
}

async fn metastore(client: MetastoreClient) -> Result<(), Box<dyn Error>> {
    let database = Database { name: "tides".into(), description: Some("Ebb and flood".into()) };
    client.create_database(&database).await?;
    assert_eq!(client.get_all_databases().await?, ["default", "tides"]);
    assert_eq!(client.get_database("tides").await?, database);
    // Longer than a protected frame may be.
    let again = Database { description: Some("x".repeat(200_000).into()), ..database };
    assert!(matches!(client.create_database(&again).await, Err(CallError::Declared(_))));
    assert!(matches!(client.get_catalogs().await, Err(CallError::UnknownMethod(_))));
    Ok(())
}

async fn over_http(url: &str) -> Result<(), Box<dyn Error>> {
    let anonymous = SqlClient::new(url)?.open_session(&OpenRequest { protocol_version: 7 }).await;
    assert!(anonymous.is_err_and(|error| error.to_string().contains("HTTP 401")));

    let client = Client::builder().http(|http| http.basic_auth("ada", "tide")).build(url)?;
    select_one(client.clone().into()).await?;
    // Hive sets a cookie only for a request that did not bring a valid one.
    let client = client.wrap(async |call, options, next| {
        let answer = next.call(call, options).await?;
        assert!(answer.response().is_some_and(|reply| reply.headers.get("set-cookie").is_none()));
        Ok(answer)
    });
    select_one(client.into()).await
}

async fn select_one(client: SqlClient) -> Result<(), Box<dyn Error>> {
    // HiveServer2 ends a session when its connection closes.
    let client = client.session().await?;
    let session = client.open_session(&OpenRequest { protocol_version: 7 }).await?.session;
    let executed = client.execute_statement(&ExecuteRequest { session, statement: "SELECT 1".into() }).await?;
    let request = FetchRequest { operation: executed.operation, orientation: 0, max_rows: 10 };
    assert_eq!(client.fetch_results(&request).await?.rows.columns, [Column::Numbers(Numbers { values: vec![1] })]);
    Ok(())
}
