// Burning a known amount of CPU time under a known stack.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Each build has its own PREFIX, so that a name from the wrong binary cannot pass for right.
#ifndef PREFIX
#define PREFIX spin
#endif
#define JOIN_EXPANDED(prefix, name) prefix##_##name
#define JOIN(prefix, name) JOIN_EXPANDED(prefix, name)
#define OUTER JOIN(PREFIX, outer)
#define MIDDLE JOIN(PREFIX, middle)
#define HOT JOIN(PREFIX, hot)

// Does a fraction of a millisecond of work.
typedef void (*work_fn)(void);

// Burns in OUTER, MIDDLE and HOT, then prints a report. HOT computes by itself if `work` is null.
void OUTER(long milliseconds, work_fn work);

// Opens /proc while there still is one. Children and executed programs inherit it.
void keep_proc(void);

#ifdef __cplusplus
}
#endif
