//! The parts of generated code that are the same for every enum, exception and client.

/// The traits of an enum, given each constant with its name in the IDL.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_enum {
    ($name:ident, [$($constant:ident = $text:literal),* $(,)?]) => {
        impl $name {
            /// Every value that the IDL names, with its name there.
            pub const fn variants() -> &'static [(Self, &'static str)] {
                &[$((Self::$constant, $text)),*]
            }

            /// The value's name in the IDL, if it has one.
            pub fn name(self) -> ::core::option::Option<&'static str> {
                Self::variants().iter().find(|variant| variant.0 == self).map(|variant| variant.1)
            }

            /// The value that the IDL calls `name`.
            pub fn from_name(name: &str) -> ::core::option::Option<Self> {
                Self::variants().iter().find(|variant| variant.1 == name).map(|variant| variant.0)
            }
        }

        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self.name() {
                    ::core::option::Option::Some(name) => f.pad(name),
                    _ => write!(f, "{}({})", stringify!($name), self.0),
                }
            }
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(self, f)
            }
        }

        impl $crate::Encode for $name {
            const TYPE: $crate::protocol::Type = $crate::protocol::Type::I32;

            #[inline]
            fn encode<Out: $crate::protocol::Writer>(&self, writer: &mut Out) {
                writer.write_i32(self.0);
            }
        }

        impl $crate::Decode for $name {
            #[inline]
            fn decode<In: $crate::protocol::Reader>(reader: &mut In) -> ::core::result::Result<Self, $crate::DecodeError> {
                reader.read_i32().map(Self)
            }
        }
    };
}

/// Makes an exception an error. Its `Debug` form shows every field, and escapes a peer's text.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_exception {
    ($name:ident) => {
        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(self, f)
            }
        }

        impl ::core::error::Error for $name {}
    };
}

/// The traits of an enum of exceptions, given each variant's position in the `throws` list.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_throws {
    ($name:ident, [$($position:literal => $variant:ident),* $(,)?]) => {
        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self {
                    $(Self::$variant(exception) => ::core::fmt::Display::fmt(exception, f),)*
                }
            }
        }

        impl ::core::error::Error for $name {}

        impl $crate::stub::Throws for $name {
            fn catch(error: $crate::stub::BoxError) -> ::core::result::Result<Self, $crate::stub::BoxError> {
                $crate::stub::Catch::new(error)$(.or(Self::$variant))*.0
            }

            fn write<Out: $crate::protocol::Writer>(&self, ids: &[i16], fields: &mut $crate::protocol::StructWriter<'_, Out>) {
                match self {
                    $(Self::$variant(exception) => fields.field(ids[$position], exception),)*
                };
            }

            fn read<In: $crate::protocol::Reader>(
                position: usize,
                reader: &mut In,
            ) -> ::core::result::Result<Self, $crate::DecodeError> {
                match position {
                    $($position => $crate::Decode::decode(reader).map(Self::$variant),)*
                    _ => unreachable!(),
                }
            }
        }
    };
}

/// What a service's async and blocking clients have besides its methods.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_clients {
    ($client:ident, $blocking:ident) => {
        $crate::__impl_clients!($client);
        $crate::__impl_clients!($blocking);

        impl $client {
            /// A client that keeps to one connection, for servers that tie a session to it. It fails once that is lost.
            pub async fn session(&self) -> ::core::result::Result<Self, $crate::stub::TransportError> {
                self.0.session().await.map(Self)
            }

            /// A client for each backend, to call them all.
            pub async fn each_backend(&self) -> ::core::result::Result<::std::vec::Vec<Self>, $crate::stub::TransportError> {
                self.0.each_backend().await.map(|stubs| stubs.into_iter().map(Self).collect())
            }

            /// This client, for a thread that is not async.
            pub fn blocking(&self) -> $blocking {
                $blocking(self.0.clone())
            }
        }

        impl $blocking {
            /// A client that keeps to one connection, for servers that tie a session to it. It fails once that is lost.
            pub fn session(&self) -> ::core::result::Result<Self, $crate::stub::TransportError> {
                $crate::stub::block_on(self.0.session()).map(Self)
            }
        }
    };
    ($client:ident) => {
        impl $client {
            /// A client of `backends` that speaks framed binary, and connects when it is first used. For other
            /// settings, build a `tideweir_thrift::Client` and convert it with `from`.
            pub fn new(backends: impl $crate::stub::IntoBackends) -> ::core::result::Result<Self, $crate::stub::TransportError> {
                $crate::Client::new(backends).map($crate::stub::Stub::new).map(Self)
            }

            /// The raw client under this one.
            pub fn raw(&self) -> &$crate::Client {
                &self.0.raw
            }

            /// A copy whose calls each wait at most this long.
            #[must_use]
            pub fn with_timeout(&self, timeout: ::core::time::Duration) -> Self {
                Self(self.0.with(|options| options.timeout(timeout)))
            }

            /// A copy whose calls all end by this time.
            #[must_use]
            pub fn with_deadline(&self, deadline: impl ::core::convert::Into<$crate::stub::Instant>) -> Self {
                Self(self.0.with(|options| options.deadline(deadline.into())))
            }

            /// A copy whose calls carry this header, on a transport that has room for it.
            #[must_use]
            pub fn with_header(
                &self,
                name: impl ::core::convert::Into<$crate::Bytes>,
                value: impl ::core::convert::Into<$crate::Bytes>,
            ) -> Self {
                Self(self.0.with(|options| options.header(name, value)))
            }

            /// A copy whose calls go to the backend that consistent hashing picks for `key`.
            #[must_use]
            pub fn with_key(&self, key: impl ::core::convert::AsRef<[u8]>) -> Self {
                Self(self.0.with(|options| options.key(key)))
            }

            /// A copy whose calls are all safe to run twice, and so may be retried and hedged.
            #[must_use]
            pub fn with_idempotent(&self) -> Self {
                Self(self.0.with(|options| options.idempotent(true)))
            }

            /// A copy whose calls have these options, in place of any that were set before.
            #[must_use]
            pub fn with_options(&self, options: $crate::stub::CallOptions) -> Self {
                Self(self.0.with(|_| options))
            }

            /// A copy with other limits on the depth and memory of a decoded reply.
            #[must_use]
            pub fn with_limits(&self, limits: $crate::protocol::Limits) -> Self {
                Self($crate::stub::Stub { limits, ..self.0.clone() })
            }

            /// A copy that shows `hook` the headers of each reply that holds a result or a declared exception.
            #[must_use]
            pub fn on_reply_headers(
                &self,
                hook: impl ::core::ops::Fn(&$crate::stub::Headers) + ::core::marker::Send + ::core::marker::Sync + 'static,
            ) -> Self {
                Self($crate::stub::Stub { on_reply_headers: ::core::option::Option::Some(::std::sync::Arc::new(hook)), ..self.0.clone() })
            }
        }

        impl ::core::convert::From<$crate::Client> for $client {
            fn from(raw: $crate::Client) -> Self {
                Self($crate::stub::Stub::new(raw))
            }
        }
    };
}
