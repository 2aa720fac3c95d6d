use std::future::poll_fn;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::buffer::ReadBuf;
use crate::net::Stream;

const SENT_CHECK: Duration = Duration::from_millis(20);
/// A peer that has been told of the end, and has said nothing for this long, is taken to have heard.
const QUIET: Duration = Duration::from_millis(250);
const LONGEST_GOODBYE: Duration = Duration::from_secs(5);

impl Stream {
    /// Closes without a reset, waiting at most `patience` for the peer to take what was written.
    ///
    /// A socket that is closed while the peer still sends answers with a reset, which destroys the replies on their way.
    /// So whatever still comes is read and dropped, until the replies are out and the peer has closed or fallen quiet.
    pub async fn linger(mut self, patience: Duration) {
        let sent = async {
            while !self.has_sent_all() && timeout(SENT_CHECK, discard(&mut self)).await != Ok(false) {}
            self.shutdown().await
        };
        if let Ok(Ok(())) = timeout(patience, sent).await {
            let quiet = async { while timeout(QUIET, discard(&mut self)).await == Ok(true) {} };
            let _ = timeout(LONGEST_GOODBYE, quiet).await;
        }
    }
}

/// Drops the bytes of one read, and says whether more may come. It holds no buffer while it waits.
async fn discard(stream: &mut Stream) -> bool {
    poll_fn(|cx| ReadBuf::default().poll_read(cx, stream)).await.is_ok_and(|len| len > 0)
}
