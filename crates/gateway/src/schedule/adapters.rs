//! The LoRA adapters of one engine, which can run only a few different ones at once.

/// Far more than any engine keeps loaded.
const MOST_KNOWN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AdapterState {
    /// So is the base model, always.
    Running,
    /// It is loaded, and no request is using it.
    Idle,
    Absent,
    /// It must wait until all the requests of some other adapter have ended.
    Blocked,
}

#[derive(Default)]
pub(super) struct Adapters {
    /// Models with the requests that they have, the most recently used first.
    used: Vec<(u64, u32)>,
    base: Option<u64>,
    /// `None` for an engine that tells of no adapters.
    most: Option<usize>,
}

impl Adapters {
    pub fn begin(&mut self, model: u64) {
        self.touch(model).1 += 1;
    }

    pub fn end(&mut self, model: u64) {
        let entry = self.touch(model);
        entry.1 = entry.1.saturating_sub(1);
    }

    fn touch(&mut self, model: u64) -> &mut (u64, u32) {
        match self.used.iter().position(|it| it.0 == model) {
            Some(index) => self.used[..=index].rotate_right(1),
            None => {
                self.used.truncate(MOST_KNOWN);
                self.used.insert(0, (model, 0));
            }
        }
        &mut self.used[0]
    }

    /// `running` may have some that other callers have asked for.
    pub fn observe(&mut self, base: Option<u64>, most: Option<usize>, running: &[u64]) {
        (self.base, self.most) = (base, most);
        for model in running.iter().take(MOST_KNOWN) {
            self.touch(*model);
        }
    }

    fn adapters(&self) -> impl Iterator<Item = &(u64, u32)> {
        self.used.iter().filter(|it| Some(it.0) != self.base)
    }

    pub fn share_in_use(&self) -> f64 {
        let in_use = self.adapters().filter(|it| it.1 > 0).count();
        self.most.map_or(0.0, |most| in_use as f64 / most as f64)
    }

    pub fn state(&self, model: u64) -> AdapterState {
        let Some(most) = self.most.filter(|_| Some(model) != self.base) else {
            return AdapterState::Running;
        };
        match self.adapters().enumerate().find(|(_, it)| it.0 == model) {
            Some((_, (_, 1..))) => AdapterState::Running,
            _ if self.share_in_use() >= 1.0 => AdapterState::Blocked,
            Some((rank, _)) if rank < most => AdapterState::Idle,
            _ => AdapterState::Absent,
        }
    }
}
