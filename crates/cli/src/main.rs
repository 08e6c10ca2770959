//! The entry point of the `blackboard` binary.

/// Inference allocates and frees large buffers, which the system allocator remaps every time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    blackboard_cli::main(std::env::args_os()).into()
}
