use tokio::time::Instant;

/// Seconds over which an unspent allowance fades.
const MEMORY: f64 = 10.0;

/// An allowance for extra attempts: a share of recent calls, plus a steady trickle.
///
/// It is worked out only when somebody wants to spend, so an ordinary call pays for no more than being counted.
pub(super) struct Budget {
    share: f64,
    per_second: f64,
    balance: f64,
    /// The count of calls, and the time, when the balance was right.
    calls: u64,
    at: Instant,
    pub(super) spent: u64,
}

impl Budget {
    pub(super) fn new(share: f64, per_second: f64) -> Self {
        Self { share, per_second, balance: per_second * MEMORY, calls: 0, at: Instant::now(), spent: 0 }
    }

    /// Pays for one attempt if that leaves at least `reserve`. `calls` is how many there have ever been.
    pub(super) fn spend(&mut self, calls: u64, reserve: f64) -> bool {
        let now = Instant::now();
        let age = ((now - self.at).as_secs_f64() / MEMORY).max(1e-12);
        let faded = -(-age).exp_m1();
        let earned = (calls - self.calls) as f64 * self.share + self.per_second * MEMORY * age;
        // The earnings are taken to have come evenly since then, so they have partly faded too.
        self.balance = self.balance * (1.0 - faded) + earned * faded / age;
        (self.calls, self.at) = (calls, now);
        let granted = self.balance >= 1.0 + reserve;
        self.balance -= f64::from(granted);
        self.spent += u64::from(granted);
        granted
    }
}
