pub(crate) mod arithmetic;

pub(crate) use self::arithmetic::{add as plus, times};
