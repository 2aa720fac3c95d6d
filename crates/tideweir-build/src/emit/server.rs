//! A service's trait, and the `tideweir::Service` that calls it.

use tideweir_idl::{Definition, Method, ServiceId, Type};

use super::structs::Member;
use super::text::{block, list, spaced_block};
use super::{Emitter, docs};
use crate::names::{Case, MethodNames, Scope};

/// How many methods one function dispatches. Its stack frame, in a debug build, and its compile time grow with each.
const METHODS_PER_FUNCTION: usize = 16;
/// How many levels of structs are searched for a container. Deeper arguments are taken to have one.
const FLAT_DEPTH: usize = 3;

/// A method that a service has, perhaps by inheritance.
pub(super) struct Offered<'a> {
    pub owner: ServiceId,
    pub method: &'a Method,
    pub names: &'a MethodNames,
    pub parameters: Vec<Member<'a>>,
}

impl Offered<'_> {
    /// The field ids of its exceptions, as a slice.
    pub fn exception_ids(&self) -> String {
        format!("&{:?}", self.method.throws.iter().map(|field| field.id).collect::<Vec<_>>())
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn server(&self, id: ServiceId, methods: &[Offered<'a>]) -> Vec<String> {
        let own = &methods[..self.schema[id].methods.len()];
        let mut items = vec![self.handler_trait(id, own)];
        items.extend(own.iter().flat_map(|offered| self.exceptions(offered)));
        items.extend(self.service(id, methods));
        items.extend(own.iter().flat_map(|offered| self.arguments(offered)));
        items
    }

    /// Its own methods, then those that it inherits.
    pub(super) fn all_methods(&self, id: ServiceId) -> Vec<Offered<'a>> {
        self.schema.lineage(id).flat_map(|id| self.own_methods(id)).collect()
    }

    /// What a method returns, where `error` is the error type without its parameter.
    pub(super) fn result_ty(&self, offered: &Offered, error: &str) -> String {
        let exceptions = match (&offered.names.error, offered.method.throws.first()) {
            (Some(name), _) => format!("<{}>", self.qualify(self.schema[offered.owner].file, name)),
            (None, Some(only)) => format!("<{}>", self.ty(&only.ty, false)),
            (None, None) => String::new(),
        };
        format!("$Result<{}, {error}{exceptions}>", self.return_ty(offered.method.returns.as_ref()))
    }

    fn own_methods(&self, owner: ServiceId) -> impl Iterator<Item = Offered<'a>> + use<'a> {
        let methods = self.schema[owner].methods.iter().zip(&self.names.services[&owner].methods);
        methods.map(move |(method, names)| {
            let member = |(field, name)| Member { field, name, is_option: false, is_boxed: false, in_key: false };
            let parameters = method.params.iter().zip(names.parameters.clone()).map(member).collect();
            Offered { owner, method, names, parameters }
        })
    }

    fn handler_trait(&self, id: ServiceId, own: &[Offered<'a>]) -> String {
        let service = &self.schema[id];
        let bounds =
            service.extends.map_or("$Send + $Sync + 'static".into(), |base| self.path(Definition::Service(base)));
        let methods = own.iter().map(|offered| {
            let parameters =
                offered.parameters.iter().map(|member| format!("{}: {}", member.name, self.member_ty(member)));
            let signature = list(
                &format!("fn {}(", offered.names.function),
                ["&self".into(), "cx: &$Context".into()].into_iter().chain(parameters),
                &format!(") -> impl $Future<Output = {}> + $Send", self.result_ty(offered, "$Error")),
            );
            let head = self.method_doc(offered) + &signature;
            match self.options.default_methods {
                true => block(&head, [format!("$stub::not_implemented({:?})", offered.method.name)]),
                false => head + ";",
            }
        });
        let allow = if self.options.default_methods { "#[allow(unused_variables)]\n" } else { "" };
        let (doc, name) = (docs::comment(service.doc.as_deref()), self.path(Definition::Service(id)));
        spaced_block(&format!("{doc}{allow}pub trait {name}: {bounds}"), methods)
    }

    /// A method's doc comment, followed by those of its parameters, where Rust allows none.
    pub(super) fn method_doc(&self, offered: &Offered) -> String {
        let Offered { method, parameters, .. } = offered;
        let parameters = parameters.iter().filter_map(|m| Some(format!("`{}`: {}", m.name, m.field.doc.as_ref()?)));
        let paragraphs = method.doc.iter().cloned().chain(parameters).map(|paragraph| docs::comment(Some(&paragraph)));
        paragraphs.filter(|comment| !comment.is_empty()).collect::<Vec<_>>().join("///\n")
    }

    /// The enum of a method's exceptions, if it has several. Variants are named for their types, where those differ.
    fn exceptions(&self, offered: &Offered) -> Vec<String> {
        let Some(name) = &offered.names.error else { return Vec::new() };
        let throws = &offered.method.throws;
        let wanted = throws.iter().map(|field| match self.schema.resolve(&field.ty) {
            ty @ Type::Struct(id) if throws.iter().filter(|f| self.schema.resolve(&f.ty) == ty).count() == 1 => {
                self.schema[*id].name.as_str()
            }
            _ => field.name.as_str(),
        });
        let variants = Scope::default().claim_all(Case::Type, wanted);
        let declarations = throws.iter().zip(&variants).map(|(field, variant)| {
            format!("{}{variant}({}),", docs::comment(field.doc.as_deref()), self.ty(&field.ty, false))
        });
        let head = format!(
            "/// The exceptions that `{}` declares.\n#[derive(Clone, Debug, PartialEq)]\npub enum {name}",
            offered.method.name
        );
        let table = variants.iter().enumerate().map(|(position, variant)| format!("{position} => {variant}"));
        vec![block(&head, declarations), list(&format!("$stub::impl_throws!({name}, ["), table, "]);")]
    }

    fn service(&self, id: ServiceId, methods: &[Offered<'a>]) -> Vec<String> {
        let (handler, name) = (self.path(Definition::Service(id)), &self.names.services[&id].server);
        let table = methods.iter().map(|Offered { owner, method, names, .. }| {
            let is_flat = method.params.iter().all(|field| self.is_flat(&field.ty, FLAT_DEPTH));
            let (flat, oneway) = (if is_flat { "flat_" } else { "" }, if method.oneway { ".oneway()" } else { "" });
            let arguments = self.qualify(self.schema[*owner].file, &names.arguments);
            format!("$stub::{flat}method::<{arguments}>({:?}){oneway}", method.name)
        });
        let table = list("let methods = $Methods::new([", table, "]);");
        let mut functions = vec![
            block(
                "/// A service that `handler` answers.\npub fn new(handler: $H) -> Self",
                [&table, "Self { handler, methods }"],
            ),
            block("/// The handler.\npub fn handler(&self) -> &$H", ["&self.handler"]),
        ];

        let arms: Vec<_> =
            methods.iter().enumerate().map(|(index, offered)| self.dispatch_arm(index, offered)).collect();
        let call = if arms.len() <= METHODS_PER_FUNCTION {
            dispatch("call", &arms)
        } else {
            let groups = arms.chunks(METHODS_PER_FUNCTION).zip((0..).step_by(METHODS_PER_FUNCTION));
            let groups = groups.map(|(arms, first)| {
                functions.push(dispatch(&format!("call_from_{first}"), arms));
                format!("$Some({first}..{}) => self.call_from_{first}(cx, request).await,", first + arms.len())
            });
            dispatch("call", &groups.collect::<Vec<_>>())
        };

        let service = [
            "type Codec = $ServerCodec;".into(),
            block(
                "fn codec(&self, connection: &$Connection) -> $ServerCodec",
                ["$ServerCodec::new(&self.methods, connection)"],
            ),
            block("fn methods(&self) -> $Vec<$String>", ["self.methods.names()"]),
            call,
        ];
        let head = format!("/// Serves an implementation of [`{handler}`].\n#[derive(Clone)]\npub struct {name}<$H>");
        vec![
            block(&head, ["handler: $H,", "methods: $Methods,"]),
            spaced_block(&format!("impl<$H: {handler}> {name}<$H>"), functions),
            spaced_block(&format!("impl<$H: {handler}> $Service for {name}<$H>"), service),
        ]
    }

    /// Whether a value takes little more memory than its bytes do: it has no container, box or unknown fields.
    fn is_flat(&self, ty: &Type, depth: usize) -> bool {
        match self.schema.resolve(ty) {
            Type::List(_) | Type::Set(_) | Type::Map(..) => false,
            Type::Struct(id) => {
                let is_flat = |field| !self.layout.is_boxed(*id, field) && self.is_flat(&field.ty, depth - 1);
                depth > 0 && !self.options.keep_unknown_fields && self.schema[*id].fields.iter().all(is_flat)
            }
            _ => true,
        }
    }

    fn dispatch_arm(&self, index: usize, offered: &Offered<'a>) -> String {
        let parameters = &offered.parameters;
        let arguments = self.qualify(self.schema[offered.owner].file, &offered.names.arguments);
        let binding = if parameters.is_empty() { "_" } else { "args" };
        let function = format!("{}::{}(", self.path(Definition::Service(offered.owner)), offered.names.function);
        let values = parameters.iter().map(|member| format!("args.{}", member.name));
        let call = list(&function, ["&self.handler".into(), "cx".into()].into_iter().chain(values), ")");
        let lines = [
            format!("let handle = |{binding}: {arguments}| {call};"),
            format!("$stub::serve(cx, &request, {}, handle).await", offered.exception_ids()),
        ];
        block(&format!("$Some({index}) =>"), lines)
    }
}

fn dispatch(function: &str, arms: &[String]) -> String {
    let unknown = "$Response::unknown_method(&request)";
    let (cx, body) = match arms {
        [] => ("_cx", unknown.into()),
        _ => ("cx", block("match request.method()", arms.iter().chain([&format!("_ => {unknown},")]))),
    };
    block(&format!("async fn {function}(&self, {cx}: &$Context, request: $Request) -> $Response"), [body])
}
