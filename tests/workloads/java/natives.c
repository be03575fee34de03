// The native methods of Stories.java.

#include <dlfcn.h>
#include <err.h>
#include <jni.h>
#include <stdint.h>
#include <unistd.h>

__attribute__((noinline)) static jint call_back(JNIEnv *java, jclass stories, jint rounds) {
    jmethodID up = (*java)->GetStaticMethodID(java, stories, "up", "(I)I");
    return (*java)->CallStaticIntMethod(java, stories, up, rounds) + 1;
}

JNIEXPORT jint JNICALL Java_Stories_down(JNIEnv *java, jclass stories, jint rounds) {
    return call_back(java, stories, rounds) + 1;
}

// The JVM itself never reads these tables. With this stride, their first entry repeats for ever.
JNIEXPORT void JNICALL Java_Stories_corruptTables(JNIEnv *java, jclass stories) {
    (void)java, (void)stories;
    uint64_t *stride = dlsym(RTLD_DEFAULT, "gHotSpotVMStructEntryArrayStride");
    if (stride == NULL) {
        errx(99, "this JVM has no tables");
    }
    *stride = 0;
}

// An orderly exit takes some milliseconds, in which the JVM can still be read.
JNIEXPORT void JNICALL Java_Stories_quit(JNIEnv *env, jclass class) {
    (void)env;
    (void)class;
    _exit(0);
}
