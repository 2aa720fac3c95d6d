use crate::Pool;
use crate::codec::Headers;

/// The name under which calls to unknown methods are counted.
const OTHER: &str = "(other)";

/// What [`Server::run_when`](super::Server::run_when) knows of a call.
#[derive(Debug)]
#[non_exhaustive]
pub struct CallInfo<'a> {
    /// The method's name.
    pub method: &'a str,
    /// The size of the request on the wire, in bytes.
    pub size: usize,
    /// The request's headers.
    pub headers: &'a Headers,
}

type Condition = Box<dyn Fn(&CallInfo<'_>) -> bool + Send + Sync>;

/// How each method is run.
pub(crate) struct Routes {
    /// The service's methods, and last the entry for all others.
    methods: Vec<Method>,
    conditions: Vec<(Condition, usize)>,
    pub(super) pools: Vec<Pool>,
}

#[derive(Default)]
pub(super) struct Method {
    name: String,
    pub(super) pool: Option<usize>,
    pub(super) barrier: bool,
    pub(super) streams: bool,
    pub(super) exempt: bool,
}

impl Routes {
    pub(super) fn new(names: Vec<String>) -> Self {
        let methods = names.into_iter().chain([OTHER.to_owned()]).map(|name| Method { name, ..Method::default() });
        Self { methods: methods.collect(), conditions: Vec::new(), pools: Vec::new() }
    }

    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.methods.iter().map(|method| &*method.name)
    }

    /// Whether `index` is that of a method of the service's, and not of the entry for all others.
    #[inline]
    pub(super) fn is_listed(&self, index: u32) -> bool {
        index as usize + 1 < self.methods.len()
    }

    /// The entry for what a codec gave as a call's method, and its position.
    #[inline]
    pub(super) fn method(&self, method: Option<u32>) -> (u32, &Method) {
        let index = method.unwrap_or(u32::MAX).min(self.methods.len() as u32 - 1);
        (index, &self.methods[index as usize])
    }

    /// The pool that a call runs on, if any.
    #[inline]
    pub(super) fn pool(&self, method: &Method, size: usize, headers: &Headers) -> Option<usize> {
        let holds = |(condition, _): &&(Condition, usize)| condition(&CallInfo { method: &method.name, size, headers });
        self.conditions.iter().find(holds).map(|(_, pool)| *pool).or(method.pool)
    }

    pub(super) fn method_named(&mut self, name: &str) -> Result<&mut Method, String> {
        match self.methods.iter().position(|method| method.name == name) {
            Some(index) => Ok(&mut self.methods[index]),
            None => {
                let known: Vec<_> = self.names().filter(|name| *name != OTHER).collect();
                Err(format!("the service has no method called {name:?}; it has {known:?}"))
            }
        }
    }

    pub(super) fn add_condition(&mut self, condition: Condition, pool: Pool) -> Result<(), String> {
        let pool = self.add_pool(pool)?;
        self.conditions.push((condition, pool));
        Ok(())
    }

    pub(super) fn add_pool(&mut self, pool: Pool) -> Result<usize, String> {
        if pool.threads == Some(0) || pool.queue == 0 {
            return Err(format!("the pool {:?} needs at least one thread and room for one call", pool.name));
        }
        match self.pools.iter().position(|known| known.name == pool.name) {
            Some(index) if self.pools[index] == pool => Ok(index),
            Some(_) => Err(format!("two pools called {:?} have different settings", pool.name)),
            None => {
                self.pools.push(pool);
                Ok(self.pools.len() - 1)
            }
        }
    }
}
