use super::balance::stable_hash;

/// A method, as one of 64 buckets. Those that share a bucket are judged together.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Method(u8);

impl Method {
    pub(super) const COUNT: usize = 64;

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub(super) fn named(name: &[u8]) -> Self {
        Self(if name.is_empty() { 0 } else { (stable_hash(name) % Self::COUNT as u64) as u8 })
    }
}

/// A set of methods.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Methods(u64);

impl Methods {
    #[inline]
    pub(super) fn set(&mut self, method: Method, included: bool) {
        self.0 = self.0 & !(1 << method.0) | u64::from(included) << method.0;
    }

    #[inline]
    pub(super) fn includes(self, others: Self) -> bool {
        others.0 & !self.0 == 0
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Method> {
        let remainders = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        remainders.take_while(|&bits| bits != 0).map(|bits| Method(bits.trailing_zeros() as u8))
    }
}

/// A value for each method that has been used.
#[derive(Default)]
pub(super) struct PerMethod<T>(Vec<Option<Box<T>>>);

impl<T: Default> PerMethod<T> {
    #[inline]
    pub(super) fn get(&self, method: Method) -> Option<&T> {
        self.0.get(method.index())?.as_deref()
    }

    pub(super) fn entry(&mut self, method: Method) -> &mut T {
        let index = method.index();
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index].get_or_insert_default()
    }
}
