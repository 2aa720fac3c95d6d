//! How a handler suspends before it answers.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    No,
    Yield,
    Channel,
    Timer,
}

static OTHER_TASK: LazyLock<mpsc::Sender<oneshot::Sender<()>>> = LazyLock::new(|| {
    let (sender, mut questions) = mpsc::channel::<oneshot::Sender<()>>(1024);
    tokio::spawn(async move {
        while let Some(answer) = questions.recv().await {
            let _ = answer.send(());
        }
    });
    sender
});

impl Wait {
    pub async fn pass(self) {
        match self {
            Self::No => {}
            Self::Yield => tokio::task::yield_now().await,
            Self::Timer => tokio::time::sleep(Duration::from_millis(1)).await,
            Self::Channel => {
                let (answer, answered) = oneshot::channel();
                OTHER_TASK.send(answer).await.expect("the task never ends");
                answered.await.expect("the task answers");
            }
        }
    }
}
