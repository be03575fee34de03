/** What each of Churn's classes is made from. */
public final class Gen0000 implements Runnable {
    private int phase;
    private int sum;

    /** Each phase takes a branch that the compiler has left out, which deoptimises it. */
    private int work(int seed) {
        int state = seed;
        for (int i = 0; i < 200; i++) {
            state = state * 31 + (i ^ state >> 3);
            if (phase == 1) {
                state += 3;
            } else if (phase == 2) {
                state ^= 5;
            }
        }
        return state;
    }

    @Override
    public void run() {
        for (phase = 0; phase < 3; phase++) {
            for (int i = 0; i < 15000; i++) {
                sum += work(i);
            }
        }
    }
}
