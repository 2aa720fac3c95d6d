use std::borrow::Cow;
use std::sync::Arc;

use compact_str::CompactString;

use super::packed::{Decoder, Subject};
use super::request::UNLISTED;

/// A service's methods. A method's position is its number in [`Request::method`](crate::Request::method).
///
/// Clones share one table.
#[derive(Debug, Clone, Default)]
pub struct Methods(Arc<Table>);

#[derive(Debug, Default)]
struct Table {
    methods: Vec<Method>,
    /// Positions, sorted by the length of the name and then the name, so most steps of a search compare two numbers.
    by_name: Vec<u32>,
    any_label: bool,
    is_labelled: bool,
}

impl Methods {
    /// A table of these methods. Of two with the same name, the first is the one that is found.
    pub fn new(methods: impl IntoIterator<Item = Method>) -> Self {
        Self::of(methods.into_iter().collect(), false)
    }

    /// Like [`new`](Self::new), for a proxy: `Label:name` is taken for `name`, unless it is listed itself.
    pub fn under_any_label(methods: impl IntoIterator<Item = Method>) -> Self {
        Self::of(methods.into_iter().collect(), true)
    }

    fn of(methods: Vec<Method>, any_label: bool) -> Self {
        let mut by_name: Vec<u32> = (0..methods.len() as u32).collect();
        by_name.sort_by_key(|position| methods[*position as usize].key());
        by_name.dedup_by_key(|position| methods[*position as usize].key());
        let is_labelled = methods.iter().any(|method| method.name.contains(':'));
        Self(Arc::new(Table { methods, by_name, any_label, is_labelled }))
    }

    /// The names in order, for [`Service::methods`](tideweir::Service::methods).
    pub fn names(&self) -> Vec<String> {
        self.all().iter().map(|method| method.name.to_string()).collect()
    }

    #[inline]
    pub(super) fn all(&self) -> &[Method] {
        &self.0.methods
    }

    /// `last` is the position that was found last time, and is tried first.
    #[inline(always)]
    pub(super) fn find(&self, name: &[u8], last: &mut u32) -> Option<&Method> {
        match self.0.methods.get(*last as usize) {
            Some(method) if method.name.as_bytes() == name => Some(method),
            _ => self.search(name, last),
        }
    }

    /// What stands for a name that was not found, and its position. The box keeps a listed method's path light.
    #[inline(never)]
    pub(super) fn unlisted(&self, name: &[u8]) -> Box<(Method, u32)> {
        // A proxy with no IDL comes here for every call, and the strict check is the faster by far.
        let name = str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed);
        let (mut method, mut position) = (Method::unlisted(&name), UNLISTED);
        if self.0.any_label && method.reply_name.len() < method.name.len() {
            method.oneway = self.search(method.reply_name.as_bytes(), &mut position).is_some_and(|it| it.oneway);
        }
        Box::new((method, position))
    }

    /// TTHeader names the service in a header, and not in the method's name.
    pub(super) fn find_labelled(&self, label: &[u8], name: &str, last: &mut u32) -> Option<&Method> {
        self.0.is_labelled.then(|| self.find(&[label, b":", name.as_bytes()].concat(), last))?
    }

    fn search(&self, name: &[u8], last: &mut u32) -> Option<&Method> {
        let Table { methods, by_name, .. } = &*self.0;
        let found = by_name.binary_search_by_key(&(name.len(), name), |position| methods[*position as usize].key());
        *last = by_name[found.ok()?];
        Some(&methods[*last as usize])
    }
}

/// What the codec must know of a method.
#[derive(Debug, Clone)]
pub struct Method {
    pub(super) name: CompactString,
    pub(super) reply_name: CompactString,
    pub(super) oneway: bool,
    /// The length from which its arguments are decoded before the call starts, and how.
    pub(super) decoded_from: Option<(usize, Decoder)>,
}

impl Method {
    /// A method that is answered.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        match name.into() {
            Cow::Borrowed(name) => {
                let (name, reply_name) = (CompactString::const_new(name), CompactString::const_new(unlabelled(name)));
                Self { name, reply_name, oneway: false, decoded_from: None }
            }
            Cow::Owned(name) => Self::unlisted(&name),
        }
    }

    /// Makes it `oneway`: it is never answered, even when sent as an ordinary call, as Go's client sends it.
    #[must_use]
    pub fn oneway(self) -> Self {
        Self { oneway: true, ..self }
    }

    pub(super) fn unlisted(name: &str) -> Self {
        Self { name: name.into(), reply_name: unlabelled(name).into(), oneway: false, decoded_from: None }
    }

    pub(crate) fn decoded_from(self, len: usize, decoder: Decoder) -> Self {
        Self { decoded_from: Some((len, decoder)), ..self }
    }

    /// The subject of a request whose arguments have this length.
    #[inline(always)]
    pub(super) fn subject(&self, len: usize) -> Subject {
        match self.decoded_from {
            Some((from, decoder)) if len >= from => Subject::packed(self.name.clone(), decoder),
            _ => Subject::Name(self.name.clone()),
        }
    }

    #[inline]
    fn key(&self) -> (usize, &[u8]) {
        (self.name.len(), self.name.as_bytes())
    }
}

/// Clients reject a reply whose name still has the label of a multiplexed service.
fn unlabelled(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}
