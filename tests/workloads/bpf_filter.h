// A BPF program called `busy`, attached to nothing, to burn time in.
#pragma once

void load_filter(void);
void run_filter(void);
