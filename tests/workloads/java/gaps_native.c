// The native method of Gaps.java. With no words it does nothing, which warms up its callers.

#include <jni.h>

enum { WORDS = 6 };

int main(int argc, char **argv);

JNIEXPORT void JNICALL Java_Gaps_run(JNIEnv *java, jclass gaps, jobjectArray words) {
    (void)gaps;
    if ((*java)->GetArrayLength(java, words) != WORDS) {
        return;
    }
    char *argv[WORDS];
    for (int index = 0; index < WORDS; index++) {
        jstring word = (*java)->GetObjectArrayElement(java, words, index);
        argv[index] = (char *)(*java)->GetStringUTFChars(java, word, NULL);
    }
    main(WORDS, argv);
}
