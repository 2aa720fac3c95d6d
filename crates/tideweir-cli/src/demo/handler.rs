use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tideweir_thrift::{Bytes, Context, Error, Str};

use self::demo::{Demo, Item, Refused};

tideweir_thrift::include_thrift!("demo");

const LARGEST_BLOB: i32 = 8 << 20;

#[derive(Default)]
pub struct Handler {
    notes: AtomicI64,
}

impl Demo for Handler {
    async fn echo(&self, _: &Context, data: Bytes) -> Result<Bytes, Error> {
        Ok(data)
    }

    async fn items(&self, _: &Context, items: Vec<Item>) -> Result<Vec<Item>, Error> {
        Ok(items)
    }

    async fn blob(&self, _: &Context, size: i32) -> Result<Bytes, Error> {
        if !(0..=LARGEST_BLOB).contains(&size) {
            Err(format!("size is {size}, and must be from 0 to {LARGEST_BLOB}"))?;
        }
        Ok(vec![b'x'; size as usize].into())
    }

    async fn pause(&self, _: &Context, micros: i32) -> Result<(), Error> {
        tokio::time::sleep(duration(micros)?).await;
        Ok(())
    }

    async fn burn(&self, _: &Context, micros: i32) -> Result<(), Error> {
        let end = thread_cpu_time()? + duration(micros)?;
        while thread_cpu_time()? < end {}
        Ok(())
    }

    async fn block(&self, _: &Context, micros: i32) -> Result<(), Error> {
        std::thread::sleep(duration(micros)?);
        Ok(())
    }

    async fn fail(&self, _: &Context, reason: Str) -> Result<(), Error<Refused>> {
        Err(Refused { reason }.into())
    }

    async fn note(&self, _: &Context, _text: Str) -> Result<(), Error> {
        self.notes.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    async fn notes(&self, _: &Context) -> Result<i64, Error> {
        Ok(self.notes.load(Ordering::Relaxed))
    }
}

fn duration(micros: i32) -> Result<Duration, String> {
    micros.try_into().map(Duration::from_micros).map_err(|_| format!("micros is {micros}, and must not be negative"))
}

fn thread_cpu_time() -> Result<Duration, std::num::TryFromIntError> {
    clock_gettime(ClockId::ThreadCPUTime).try_into()
}
