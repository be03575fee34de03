/**
 * Gaps LIBRARY DEPTH ARGUMENT...
 *
 * <p>Runs bench/gaps.c from a library, under DEPTH compiled Java frames.
 */
public final class Gaps {
    private Gaps() { }

    static native void run(String[] words);

    static int descend(int depth, String[] words) {
        if (depth > 1) {
            return descend(depth - 1, words) + 1;
        }
        run(words);
        return 0;
    }

    public static void main(String[] words) {
        System.load(words[0]);
        int depth = Integer.parseInt(words[1]);
        for (int i = 0; i < 50000; i++) {
            descend(depth, new String[0]);
        }
        words[1] = "1";
        descend(depth, words);
    }
}
