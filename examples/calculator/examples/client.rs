use calculator::CalculatorClient;
use tideweir_thrift::CallError;

tideweir_thrift::include_thrift!("calculator");

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = CalculatorClient::new("127.0.0.1:9090")?;
    println!("1 + 2 = {}", client.add(1, 2).await?);

    match client.divide(7, 0).await {
        Err(CallError::Declared(zero)) => println!("{} cannot be divided by zero", zero.dividend),
        quotient => println!("7 / 0 = {}", quotient?),
    }
    Ok(())
}
