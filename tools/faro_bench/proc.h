/* Reading the kernel's tables of "key: value" lines. */
#ifndef FARO_BENCH_PROC_H
#define FARO_BENCH_PROC_H

enum { PROC_LINE = 256 };

/* The value of the first line that begins with `key`, stored in `line`; NULL if there is none. */
const char *proc_lookup(const char *path, const char *key, char line[PROC_LINE]);

/* The bytes in a line of /proc/self/status, such as "VmHWM"; NaN if there is none. */
double proc_own_size(const char *key);

/* Has the kernel measure VmHWM afresh. If it will not, the old peak is still a bound. */
void proc_forget_peak(void);

#endif
