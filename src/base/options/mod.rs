//! Declares each option once. From that row come a field, its default, its key in the manifest, a
//! flag with its help, and so the recipe key and the Python keyword, which are read as that flag.
//!
//! ```text
//! /// The first paragraph is the short help.
//! pub min_words: u64 = DEFAULT => [Heading, "VALUE_NAME", any_method_of_clap_arg(..)],
//! ```
//!
//! The default may be left out. A row with `=> nested` is a table itself, and one with no `=>` has
//! no flag.

#[cfg(feature = "cli")]
pub(crate) mod flags;
#[cfg(feature = "cli")]
pub(crate) mod values;

macro_rules! options {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $doc:literal])* $(#[serde $serde:tt])?
        $field_visibility:vis $field:ident: $type:ty $(= $default:expr)? $(=> $flag:tt)?,)+
    }) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[doc = $doc])* $(#[serde $serde])? $field_visibility $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: options!(@default $($default)?),)+ }
            }
        }

        #[cfg(feature = "cli")]
        impl $crate::base::options::flags::Options for $name {
            fn flags() -> Vec<$crate::base::options::flags::Flag> {
                [$(options!(@flags $field, $type, concat!($($doc, "\n"),*), $($flag)?)),+].concat()
            }

            fn apply(&mut self, matches: &clap::ArgMatches) {
                $(options!(@apply self.$field, $field, matches, $($flag)?);)+
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
    (@flags $field:ident, $type:ty, $doc:expr,) => { Vec::new() };
    (@flags $field:ident, $type:ty, $doc:expr, nested) => {
        <$type as $crate::base::options::flags::Options>::flags()
    };
    (@flags $field:ident, $type:ty, $doc:expr,
        [$heading:ident $(, $value_name:literal)? $(, $method:ident $arguments:tt)*]) => {{
        use $crate::base::options::flags::{Flag, Heading};
        let flag = Flag::new::<$type>(stringify!($field), $doc, Heading::$heading);
        vec![Flag { arg: flag.arg$(.value_name($value_name))?$(.$method $arguments)*, ..flag }]
    }};
    (@apply $value:expr, $field:ident, $matches:ident,) => {};
    (@apply $value:expr, $field:ident, $matches:ident, nested) => { $value.apply($matches) };
    (@apply $value:expr, $field:ident, $matches:ident, $flag:tt) => {
        $crate::base::options::flags::set(&mut $value, stringify!($field), $matches)
    };
}
pub(crate) use options;
