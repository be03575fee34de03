// Prints each field of profiler-common/src/python.rs, for the CPython whose headers it is given.
//
// From 3.13 on, a build publishes most offsets at the start of _PyRuntime. Then this prints where,
// so that a patch release may move its members.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#else
#include <internal/pycore_pystate.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define IS(field, offset) printf(#field " Is(%zu)\n", (size_t)(offset))
#define AT(field, published, times, plus)                                                          \
    printf(#field " At(%zu, %d, %zu)\n", offsetof(_Py_DebugOffsets, published), times, (size_t)(plus))
#if PY_MINOR_VERSION >= 13
#define MEMBER(field, type, member, published) AT(field, published, 1, 0)
#else
#define MEMBER(field, type, member, published) IS(field, offsetof(type, member))
#endif

#if PY_MINOR_VERSION >= 14
_Static_assert(FRAME_OWNED_BY_INTERPRETER == 3, "the owner of an entry frame");
#elif PY_MINOR_VERSION >= 12
_Static_assert(FRAME_OWNED_BY_CSTACK == 3, "the owner of an entry frame");
#endif

// A bit field has no offsetof.
static size_t kind_bit(void) {
    union {
        PyASCIIObject text;
        unsigned words[sizeof(PyASCIIObject) / sizeof(unsigned)];
    } probe = {.words = {0}};
    probe.text.state.kind = 1;
    probe.text.state.ascii = 1;
    const unsigned state = probe.words[offsetof(PyASCIIObject, state) / sizeof(unsigned)];
    const int kind = __builtin_ctz(state);
    if (state >> kind != 0x11) {
        abort();
    }
    return kind;
}

#if PY_MINOR_VERSION < 11
static void print_frames(void) {
    IS(InterpreterThreads, offsetof(PyInterpreterState, tstate_head));
    IS(ThreadFrame, offsetof(PyThreadState, frame));
    IS(CallFrame, 0);
    IS(CallPrevious, 0);
    IS(FrameCode, offsetof(PyFrameObject, f_code));
    IS(FramePrevious, offsetof(PyFrameObject, f_back));
    _Static_assert(offsetof(PyFrameObject, f_lasti) % 8 == 0, "it is read as a word");
    IS(FrameInstruction, offsetof(PyFrameObject, f_lasti));
    IS(FrameOwner, 0);
    IS(FrameCopy, 0);
    IS(CodeCopies, 0);
    IS(CodeName, offsetof(PyCodeObject, co_name));
#if PY_MINOR_VERSION < 10
    IS(CodeLines, offsetof(PyCodeObject, co_lnotab));
#else
    IS(CodeLines, offsetof(PyCodeObject, co_linetable));
#endif
    IS(CodeInstructions, sizeof(PyCodeObject));
}
#else
static void print_frames(void) {
    MEMBER(InterpreterThreads, PyInterpreterState, threads.head, interpreter_state.threads_head);
    MEMBER(ThreadFrame, PyThreadState, cframe, thread_state.current_frame);
#if PY_MINOR_VERSION < 13
    IS(CallFrame, offsetof(_PyCFrame, current_frame) + 1);
#else
    IS(CallFrame, 0);
#endif
#if PY_MINOR_VERSION < 12
    IS(CallPrevious, offsetof(_PyCFrame, previous));
#else
    IS(CallPrevious, 0);
#endif
    MEMBER(FrameCode, _PyInterpreterFrame, f_code, interpreter_frame.executable);
    MEMBER(FramePrevious, _PyInterpreterFrame, previous, interpreter_frame.previous);
    MEMBER(FrameInstruction, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
    MEMBER(FrameOwner, _PyInterpreterFrame, owner, interpreter_frame.owner);
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    AT(FrameCopy, interpreter_frame.tlbc_index, 1, 0);
    AT(CodeCopies, code_object.co_tlbc, 1, 0);
    _Static_assert(offsetof(_PyCodeArray, entries) == 8, "the first copy");
#else
    IS(FrameCopy, 0);
    IS(CodeCopies, 0);
#endif
    MEMBER(CodeName, PyCodeObject, co_qualname, code_object.qualname);
    MEMBER(CodeLines, PyCodeObject, co_linetable, code_object.linetable);
    MEMBER(CodeInstructions, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
}
#endif

int main(void) {
    MEMBER(RuntimeInterpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    MEMBER(InterpreterNext, PyInterpreterState, next, interpreter_state.next);
    MEMBER(ThreadNext, PyThreadState, next, thread_state.next);
    MEMBER(ThreadId, PyThreadState, thread_id, thread_state.thread_id);
    print_frames();
    MEMBER(CodeFile, PyCodeObject, co_filename, code_object.filename);
    MEMBER(CodeFirstLine, PyCodeObject, co_firstlineno, code_object.firstlineno);
    MEMBER(ObjectType, PyObject, ob_type, pyobject.ob_type);
    MEMBER(ObjectSize, PyVarObject, ob_size, bytes_object.ob_size);
#if PY_MINOR_VERSION >= 13
    AT(TypeSize, type_object.tp_name, 1,
       offsetof(PyTypeObject, tp_basicsize) - offsetof(PyTypeObject, tp_name));
    AT(TextKind, unicode_object.state, 8, kind_bit());
    AT(TextAsciiData, unicode_object.asciiobject_size, 1, 0);
    AT(TextData, unicode_object.asciiobject_size, 1,
       sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject));
#else
    IS(TypeSize, offsetof(PyTypeObject, tp_basicsize));
    IS(TextKind, 8 * offsetof(PyASCIIObject, state) + kind_bit());
    IS(TextAsciiData, sizeof(PyASCIIObject));
    IS(TextData, sizeof(PyCompactUnicodeObject));
#endif
    MEMBER(BytesData, PyBytesObject, ob_sval, bytes_object.ob_sval);
    MEMBER(TextLength, PyASCIIObject, length, unicode_object.length);
    IS(Minor, PY_MINOR_VERSION);
    return 0;
}
