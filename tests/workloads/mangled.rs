//! Burns below a function whose symbol is mangled.

mod shapes {
    unsafe extern "C" {
        pub safe fn keep_proc();
        safe fn spin_outer(milliseconds: i64, work: Option<extern "C" fn()>);
    }

    #[inline(never)]
    pub fn grow() {
        spin_outer(400, None);
    }
}

fn main() {
    shapes::keep_proc();
    shapes::grow();
}
