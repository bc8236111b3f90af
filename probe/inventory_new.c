#include "inventory_new.h"

#include "basics.h"
#include "probe.h"

struct inventory *inventory_new(size_t count)
{
    struct inventory *inventory = calloc(1, sizeof(*inventory));
    if (!inventory || count == 0)
        return inventory;
    inventory->count = count;
    inventory->devices = calloc(count, sizeof(*inventory->devices));
    inventory->links = calloc(count * count, sizeof(*inventory->links));
    if (inventory->devices && inventory->links)
        return inventory;
    inventory_free(inventory);
    return NULL;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    free(inventory->devices);
    free(inventory->links);
    free(inventory);
}
