// The steps of spin.c that change where and how the process lives.
#pragma once

void enter_empty_root(void);
void copy_to(int source, char *path);
void move_text_to_anonymous_memory(void);
void map_text_from_file(void);
