use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tideweir::client::{self, Error};
use tideweir_thrift::ClientCodec;
use tokio::sync::Mutex;

use super::Target;

/// How long after a failure to connect the next attempt is made.
pub const REDIAL_AFTER: Duration = Duration::from_millis(100);

type Connection = Rc<client::Connection<ClientCodec>>;

/// One connection, which can be replaced when it closes.
pub struct Lane {
    connection: RefCell<Connection>,
    /// Held while connecting.
    last_failure: Mutex<Option<(Instant, Error)>>,
    pub reconnects: Cell<u64>,
}

impl Lane {
    pub async fn open(target: &Target) -> Result<Self, Error> {
        let connection = RefCell::new(connect(target).await?);
        Ok(Self { connection, last_failure: Mutex::new(None), reconnects: Cell::new(0) })
    }

    #[inline]
    pub fn connection(&self) -> Connection {
        self.connection.borrow().clone()
    }

    /// Opens a connection in place of `closed`, unless another call already has.
    pub async fn replace(&self, closed: &Connection, target: &Target) -> Result<(), Error> {
        let mut last_failure = self.last_failure.lock().await;
        if !Rc::ptr_eq(closed, &self.connection()) {
            return Ok(());
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(error.clone());
        }
        let opened =
            connect(target).await.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        self.connection.replace(opened);
        self.reconnects.update(|count| count + 1);
        Ok(())
    }
}

async fn connect(target: &Target) -> Result<Connection, Error> {
    let client = target.builder.connect(&target.endpoint).await?;
    Ok(Rc::new(client.engine().connection().expect("`connect` makes a client of one connection").clone()))
}
