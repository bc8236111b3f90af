/* Going into the background, but only once the mount answers. */
#pragma once

/* Returns in a child. The parent exits with 0 at detach_finish(), or with 1 if the child ends. */
void detach_begin(void);

/* Does nothing without detach_begin(). */
void detach_finish(void);
