/* Preloaded into the daemon, it plays a driver's library whose destructor never returns. */
#include <unistd.h>

__attribute__((destructor)) static void wait_for_ever(void)
{
    for (;;)
        pause();
}
