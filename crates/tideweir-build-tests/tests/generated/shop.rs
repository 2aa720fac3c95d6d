//! The handler that the tests of calls run.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use tideweir_build_tests::shop::{Closed, Missing, Shop, ShopBuyError, ShopClient, TwiceError};
use tideweir_build_tests::values::{Defaults, Keys};
use tideweir_build_tests::values_2::Health;
use tideweir_thrift::{ApplicationException, Bytes, Context, Error, ExceptionKind, Str};

#[derive(Default)]
pub struct Keeper {
    pub total: AtomicI32,
    pub supplier: Option<ShopClient>,
}

impl Health for Keeper {
    async fn healthy(&self, cx: &Context) -> Result<bool, Error> {
        cx.headers().iter().for_each(|(name, value)| cx.set_reply_header(name.clone(), value.clone()));
        Ok(true)
    }
}

impl Shop for Keeper {
    async fn add(&self, _: &Context, a: i32, b: i32) -> Result<i32, Error> {
        match &self.supplier {
            Some(supplier) => Ok(supplier.add(a, b).await?),
            None => Ok(a + b),
        }
    }

    async fn echo(&self, _: &Context, data: Bytes) -> Result<Bytes, Error> {
        Ok(data)
    }

    async fn words(&self, _: &Context, words: Vec<Str>) -> Result<Vec<Str>, Error> {
        Ok(words)
    }

    async fn heavy(&self, _: &Context, items: Vec<Defaults>) -> Result<Vec<Defaults>, Error> {
        Ok(items)
    }

    async fn keys(&self, _: &Context, keys: Keys) -> Result<Keys, Error> {
        Ok(keys)
    }

    async fn look_up(&self, _: &Context, name: Str) -> Result<Str, Error<Missing>> {
        match name.as_str() {
            "slow" => std::future::pending().await,
            "closed" => Err(Closed {}.into()),
            "code" => Err(ApplicationException::new(ExceptionKind(42), "custom").into()),
            "number" => Ok(parse(&name)?.to_string().into()),
            _ => Err(Missing { name }.into()),
        }
    }

    async fn buy(&self, _: &Context, name: Str) -> Result<(), Error<ShopBuyError>> {
        match name.as_str() {
            "bread" => Ok(()),
            "late" => Err(Closed {}.into()),
            _ => Err(ShopBuyError::Missing(Missing { name }).into()),
        }
    }

    async fn twice(&self, _: &Context, second: bool) -> Result<(), Error<TwiceError>> {
        Err(if second { Error::Declared(TwiceError::Second(Missing::default())) } else { Missing::default().into() })
    }

    async fn note(&self, _: &Context, amount: i32) -> Result<(), Error> {
        self.total.fetch_add(amount, SeqCst);
        Ok(())
    }

    async fn total(&self, _: &Context) -> Result<i32, Error> {
        Ok(self.total.load(SeqCst))
    }
}

fn parse(text: &str) -> Result<i32, Error> {
    Ok(text.parse()?)
}
