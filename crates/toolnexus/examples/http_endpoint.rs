//! One HTTP endpoint as a tool. The example serves the endpoint too.

use axum::extract::Path;
use axum::routing::get;
use serde_json::json;
use toolnexus::Toolkit;
use toolnexus::http::HttpTool;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let sunny = get(async |Path(city): Path<String>| format!("Sun in {city}"));
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/weather/{city}", sunny),
        )
        .into_future(),
    );

    let weather = HttpTool::builder("weather", "Gives a city's weather.")
        .get(format!("http://{address}/weather/{{city}}"))
        .header("Authorization", "Bearer ${WEATHER_TOKEN:-demo}")
        .build()?;
    let toolkit = Toolkit::builder().extra_tools([weather]).build().await?;

    let result = toolkit
        .execute("weather", json!({"city": "São Paulo"}))
        .await?;
    assert_eq!(result.output(), "Sun in São Paulo");
    Ok(toolkit.close().await?)
}
