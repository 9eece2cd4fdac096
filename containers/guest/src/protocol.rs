//! What the host and the guest say to each other. Both compile this file.
//!
//! A frame is a big-endian `u32` length and one message. The host sends a request, and the guest
//! answers it with `Done`, `Finished` or `Failed`, after any number of other replies.

/// The folder that holds all that the host lays out.
pub const ROOT: &str = "/sandbox";
/// Where compilers keep what they have built from the tree that is laid out.
pub const CACHE: &str = "/sandbox/cache";
/// An image's folder with what every [`CACHE`] starts from.
pub const SEED: &str = "/opt/retro/seed";
/// The user and group of every command but an install.
pub const USER: u32 = 10001;
/// The loopback port that a command reaches the host through, if it has a relay.
pub const RELAY_PORT: u16 = 47_821;
/// No file may be larger.
pub const MAX_FILE: usize = 256 << 20;
pub const MAX_FRAME: usize = MAX_FILE + (1 << 20);
/// The line that a replay prints before each command.
pub const BEGUN: &str = "begun";

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;

    fn frame(&self) -> Vec<u8> {
        let mut out = vec![0; 4];
        self.put(&mut out);
        let length = (out.len() - 4) as u32;
        out[..4].copy_from_slice(&length.to_be_bytes());
        out
    }
}

/// Defines structs and enums, with their fields on the wire in order.
macro_rules! wire {
    () => {};
    ($(#[$doc:meta])* struct $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* } $($rest:tt)*) => {
        $(#[$doc])*
        pub struct $name { $($(#[$about])* pub $field: $type,)* }
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) { $(self.$field.put(out);)* }
            fn take(input: &mut &[u8]) -> Option<Self> { Some(Self { $($field: Wire::take(input)?,)* }) }
        }
        wire! { $($rest)* }
    };
    ($(#[$doc:meta])* enum $name:ident {
        $($(#[$about:meta])* $tag:literal $variant:ident $({ $($field:ident: $type:ty),* })?,)*
    } $($rest:tt)*) => {
        $(#[$doc])*
        pub enum $name { $($(#[$about])* $variant $({ $($field: $type),* })?,)* }
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self { $(Self::$variant $({ $($field),* })? => { out.push($tag); $($($field.put(out);)*)? })* }
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                match input.split_off_first()? {
                    $($tag => Some(Self::$variant $({ $($field: Wire::take(input)?),* })?),)*
                    _ => None,
                }
            }
        }
        wire! { $($rest)* }
    };
}

wire! {
    enum Request {
        /// Makes paths of the image unreadable and rewrites others, before anything runs. A link
        /// takes the place of whatever is at its path.
        0 Seal { hide: Vec<String>, rewrite: Vec<(String, String)>, links: Vec<(String, String)> },
        /// Adds to the guest's numbered list of contents. It has no answer.
        1 Blob { content: Bytes },
        /// Empties every writable folder, then writes these files. Equal files have an equal `name`.
        2 Lay { name: String, folders: Vec<String>, files: Vec<File> },
        3 Run { process: Process },
        /// Asks what changed in `folder` since it was laid, outside new folders with these names.
        4 Collect { folder: String, ignore: Vec<String> },
        /// No bytes close the connection. Like `Stop`, it has no answer, and is dropped unless a command runs.
        5 Relayed { id: u64, bytes: Bytes },
        /// Ends the command as if its time were up.
        6 Stop,
    }

    enum Reply {
        0 Done,
        1 Failed { cause: String },
        2 Finished { exit: Exit, millis: u64, longest_silence_millis: u64, stdout: Bytes, stderr: Bytes, report: Bytes },
        3 Changed { path: String, kind: FileKind, content: Bytes },
        4 Deleted { path: String },
        5 Connected { id: u64 },
        6 Relayed { id: u64, bytes: Bytes },
    }

    struct File {
        path: String,
        kind: FileKind,
        blob: u64,
        /// Commands can neither change it nor move it aside.
        locked: bool,
    }

    #[derive(Clone, Copy, PartialEq)]
    enum FileKind {
        0 Plain,
        1 Executable,
        2 Symlink,
    }

    struct Process {
        argv: Vec<String>,
        env: Vec<(String, String)>,
        folder: String,
        stdin: Bytes,
        deadline_millis: u64,
        /// How long it may write nothing to its report, which is file descriptor 3.
        silence_millis: u64,
        /// Whether it may end a turn by stopping itself. An equal command then continues it, with new stdin.
        resident: bool,
        relayed: bool,
        as_root: bool,
        reports_on_stdout: bool,
    }

    /// How a command ended. All that it started is dead by then.
    #[derive(Clone, Debug, PartialEq, Eq)]
    enum Exit {
        0 Code { code: u64 },
        1 Signal { signal: u64 },
        /// It reached its deadline, or was silent for too long.
        2 TimedOut,
        3 NotStarted { cause: String },
    }
}

#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_be_bytes());
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..8)?.try_into().ok().map(Self::from_be_bytes)
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().map(|byte| *byte != 0)
    }
}

fn put_slice(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

impl Wire for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_slice(&self.0, out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = u64::take(input)?.try_into().ok()?;
        input.split_off(..length).map(|bytes| Self(bytes.to_vec()))
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_slice(self.as_bytes(), out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Bytes::take(input)?.0).ok()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}
