//! Each row is what `tests/workloads/perl/layout.c` prints with that release's headers, and a test
//! compares them. No package has 5.34 or 5.38, so theirs are from the headers in Perl's repository.

use super::build::Release;
use crate::walkers::perl::abi::Layout;

pub const RELEASES: [Release; 7] = [
    Release { minor: 32, operations: 400, require: 342, enter_try: 347, layout: Layout { statement: 224, stack: 240, catcher: 776, next_statement: 195, slab_head: 8, has_name_in_body: 0 } },
    Release { minor: 34, operations: 404, require: 342, enter_try: 347, layout: Layout { statement: 208, stack: 224, catcher: 760, next_statement: 195, slab_head: -32, has_name_in_body: 0 } },
    Release { minor: 36, operations: 414, require: 342, enter_try: 347, layout: Layout { statement: 208, stack: 224, catcher: 760, next_statement: 195, slab_head: -32, has_name_in_body: 1 } },
    Release { minor: 38, operations: 421, require: 345, enter_try: 350, layout: Layout { statement: 208, stack: 224, catcher: 776, next_statement: 198, slab_head: -32, has_name_in_body: 1 } },
    Release { minor: 40, operations: 422, require: 345, enter_try: 350, layout: Layout { statement: 208, stack: 224, catcher: 776, next_statement: 198, slab_head: -32, has_name_in_body: 1 } },
    Release { minor: 42, operations: 426, require: 349, enter_try: 354, layout: Layout { statement: 208, stack: 224, catcher: 776, next_statement: 202, slab_head: -32, has_name_in_body: 1 } },
    Release { minor: 44, operations: 429, require: 349, enter_try: 354, layout: Layout { statement: 208, stack: 224, catcher: 776, next_statement: 202, slab_head: -32, has_name_in_body: 1 } },
];
