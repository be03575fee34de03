// Prints profiler-common/src/php.rs's Layout, for the PHP whose headers it is given.
#include <main/php.h>
#include <stdio.h>

// The BPF program takes these for granted.
#define SAME(value, expected) _Static_assert((value) == (expected), #value " has changed")
SAME(offsetof(zend_execute_data, opline), 0);
SAME(offsetof(zend_execute_data, func), 24);
SAME(offsetof(zend_execute_data, This.u1.type_info), 40);
SAME(offsetof(zend_execute_data, prev_execute_data), 48);
SAME(ZEND_CALL_TOP, 0x20000);
SAME(offsetof(zend_function, common.function_name), 8);
SAME(offsetof(zend_function, common.scope), 16);
SAME(ZEND_INTERNAL_FUNCTION, 1);
SAME(ZEND_USER_FUNCTION, 2);
SAME(ZEND_EVAL_CODE, 4);
SAME(offsetof(zend_class_entry, name), 8);
SAME(sizeof(zend_op), 32);
SAME(offsetof(zend_op, lineno), 24);
SAME(offsetof(zend_string, len), 16);
SAME(offsetof(zend_string, val), 24);
SAME(IS_STRING, 6);

int main(void) {
    fprintf(stdout,
            "((%d, %d), Layout { current_frame: %zu, instruction_count: %zu, instructions: %zu, "
            "file: %zu, first_line: %zu })",
            PHP_MAJOR_VERSION, PHP_MINOR_VERSION,
            offsetof(zend_executor_globals, current_execute_data), offsetof(zend_op_array, last),
            offsetof(zend_op_array, opcodes), offsetof(zend_op_array, filename),
            offsetof(zend_op_array, line_start));
    return 0;
}
