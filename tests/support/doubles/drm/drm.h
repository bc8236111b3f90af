/* <linux/kfd_ioctl.h> includes this name, which Debian has only without the folder. */
#include <drm.h>
