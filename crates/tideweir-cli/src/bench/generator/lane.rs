use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tideweir::client::ErrorKind;
use tideweir_thrift::{Client, ClientError, Reply};
use tokio::sync::Mutex;

use super::Target;

/// How long after a failure to connect the next attempt is made.
pub const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// A server may close each connection after one reply, so a call can be left unsent by several in a row.
const MOST_MOVES: usize = 64;

/// One connection, which is replaced when it closes.
pub struct Lane {
    target: Arc<Target>,
    client: RefCell<Rc<Client>>,
    /// Held while connecting.
    last_failure: Mutex<Option<(Instant, ClientError)>>,
    pub reconnects: Cell<u64>,
}

impl Lane {
    pub async fn open(target: Arc<Target>) -> Result<Self, ClientError> {
        let client = RefCell::new(Rc::new(target.builder.connect(&target.endpoint).await?));
        Ok(Self { target, client, last_failure: Mutex::new(None), reconnects: Cell::new(0) })
    }

    /// Makes a call. It moves to a new connection only if the server cannot have run it.
    #[inline]
    pub async fn call(&self, number: u64) -> Result<Option<Reply>, ClientError> {
        let mut moves = 0;
        loop {
            let client = self.client.borrow().clone();
            match self.target.workload.call(&client, number).await {
                Err(error) if moves < MOST_MOVES && found_it_closed(&error) => Box::pin(self.replace(&client)).await?,
                outcome => return outcome,
            }
            moves += 1;
        }
    }

    async fn replace(&self, closed: &Rc<Client>) -> Result<(), ClientError> {
        let mut last_failure = self.last_failure.lock().await;
        if !Rc::ptr_eq(closed, &self.client.borrow()) {
            return Ok(());
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(error.clone());
        }
        let opened = self.target.builder.connect(&self.target.endpoint).await.map_err(ClientError::from);
        self.client
            .replace(Rc::new(opened.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?));
        self.reconnects.update(|count| count + 1);
        Ok(())
    }
}

fn found_it_closed(error: &ClientError) -> bool {
    matches!(error, ClientError::Call(error)
        if !error.may_have_run() && matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Protocol))
}
