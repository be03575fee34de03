// Lets Bilingual.java and guest.py call each other. CPython starts with the first call.

#include <err.h>
#include <jni.h>
#include <python3.11/Python.h>

// One thread does all the calling.
static JNIEnv *java;
static jclass bilingual;

static PyObject *call_java(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name = NULL;
    int milliseconds = 0;
    if (!PyArg_ParseTuple(arguments, "si", &name, &milliseconds)) {
        return NULL;
    }
    jmethodID method = (*java)->GetStaticMethodID(java, bilingual, name, "(I)V");
    (*java)->CallStaticVoidMethod(java, bilingual, method, milliseconds);
    Py_RETURN_NONE;
}

static PyObject *checked(PyObject *result) {
    if (result == NULL) {
        PyErr_Print();
        errx(99, "Python has failed");
    }
    return result;
}

JNIEXPORT void JNICALL Java_Bilingual_python(JNIEnv *env, jclass class, jstring function,
                                             jint milliseconds) {
    static PyMethodDef way_back = {"call_java", call_java, METH_VARARGS, NULL};
    java = env, bilingual = class;
    Py_InitializeEx(0);
    PyObject *guest = checked(PyImport_ImportModule("guest"));
    const char *name = (*java)->GetStringUTFChars(java, function, NULL);
    checked(PyObject_CallMethod(guest, name, "Ni", PyCFunction_New(&way_back, NULL), milliseconds));
    (*java)->ReleaseStringUTFChars(java, function, name);
}
