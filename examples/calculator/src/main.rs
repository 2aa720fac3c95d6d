use calculator::{Calculator, CalculatorService, DivisionByZero};
use tideweir_thrift::{Context, Error};

tideweir_thrift::include_thrift!("calculator");

struct Math;

impl Calculator for Math {
    async fn add(&self, _: &Context, a: i32, b: i32) -> Result<i32, Error> {
        Ok(a.checked_add(b).ok_or("the sum is too large")?)
    }

    async fn divide(&self, _: &Context, dividend: i32, divisor: i32) -> Result<i32, Error<DivisionByZero>> {
        if divisor == 0 {
            return Err(DivisionByZero { dividend }.into());
        }
        Ok(dividend.checked_div(divisor).ok_or("the quotient is too large")?)
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    println!("starting on 127.0.0.1:9090");
    tideweir::Server::new(CalculatorService::new(Math)).serve("127.0.0.1:9090").await
}
