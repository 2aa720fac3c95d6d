//! A service's two clients: async and blocking.

use tideweir_idl::{Definition, ServiceId};

use super::Emitter;
use super::server::Offered;
use super::text::{block, chain, list, spaced_block};
use crate::names::{Case, Scope};

impl<'a> Emitter<'a> {
    pub(super) fn clients(&self, id: ServiceId, methods: &[Offered<'a>]) -> Vec<String> {
        let service = self.path(Definition::Service(id));
        let (client, blocking) = (&self.names.services[&id].client, &self.names.services[&id].blocking_client);
        vec![
            format!(
                "/// Calls a [`{service}`]. Clones are cheap, and share their connections.\n\
                 #[derive(Clone, Debug)]\npub struct {client}($Stub);"
            ),
            spaced_block(&format!("impl {client}"), methods.iter().map(|offered| self.client_method(id, offered))),
            format!(
                "/// A [`{client}`] for programs without async.\n#[derive(Clone, Debug)]\npub struct {blocking}($Stub);"
            ),
            spaced_block(
                &format!("impl {blocking}"),
                methods.iter().map(|offered| self.blocking_method(client, offered)),
            ),
            format!("$stub::impl_clients!({client}, {blocking});"),
        ]
    }

    fn client_method(&self, id: ServiceId, offered: &Offered<'a>) -> String {
        let Offered { owner, method, .. } = offered;
        let mut parameters: Vec<_> = offered.parameters.iter().collect();
        parameters.sort_by_key(|member| member.field.id);
        let variable = Scope::with(parameters.iter().map(|member| member.name.as_str())).claim(Case::Value, "args");
        let fields = parameters.iter().map(|member| format!(".field({}, {})", member.field.id, member.name));

        let throws = (!method.throws.is_empty()).then(|| format!(".throws({})", offered.exception_ids()));
        let idempotent = self.options.is_idempotent([&self.schema[id], &self.schema[*owner]], method);
        let marks = throws.into_iter().chain(idempotent.then(|| ".idempotent()".into()));
        let signature = chain(&format!("$Signature::new({:?})", method.name), marks);

        let call = if method.oneway { "self.0.oneway(" } else { "self.0.call(" };
        let lines = [
            chain(&format!("let {variable} = $Arguments::new()"), fields) + ";",
            list(call, [signature, variable], ").await"),
        ];
        block(&(self.method_doc(offered) + &self.client_signature("pub async fn", offered)), lines)
    }

    fn blocking_method(&self, client: &str, offered: &Offered<'a>) -> String {
        let function = &offered.names.function;
        let arguments = offered.parameters.iter().map(|member| member.name.clone());
        let call = list(&format!("$stub::block_on({client}(self.0.clone()).{function}("), arguments, "))");
        let doc = format!("/// See [`{client}::{}`].\n", function.trim_start_matches("r#"));
        block(&(doc + &self.client_signature("pub fn", offered)), [call])
    }

    fn client_signature(&self, keywords: &str, offered: &Offered<'a>) -> String {
        let parameters = offered.parameters.iter().map(|m| format!("{}: {}", m.name, self.parameter_ty(&m.field.ty)));
        list(
            &format!("{keywords} {}(", offered.names.function),
            ["&self".into()].into_iter().chain(parameters),
            &format!(") -> {}", self.result_ty(offered, "$CallError")),
        )
    }
}
