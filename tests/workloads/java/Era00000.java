/** What each of Truth's classes is made from. All have one shape, so each fits in another's place. */
public final class Era00000 implements Runnable {
    private static final int DEPTH = 20;
    private int sum;

    private static int work(int seed) {
        int state = seed;
        for (int i = 0; i < 300; i++) {
            state = state * 31 + (i ^ state >> 3);
        }
        return state;
    }

    private static int ping(int depth, int seed) {
        return depth == 0 ? work(seed) : pong(depth - 1, seed) + 1;
    }

    private static int pong(int depth, int seed) {
        return ping(depth, seed) + 1;
    }

    private static int batch(int seed) {
        return ping(DEPTH, seed) + work(seed);
    }

    /** The compilers are told to leave it alone. */
    private static int slow(int seed) {
        int state = seed;
        for (int i = 0; i < 40; i++) {
            state = state * 31 + i;
        }
        return state;
    }

    @Override
    public void run() {
        for (int i = 0; i < 8000; i++) {
            sum += batch(i) + slow(i);
        }
    }
}
