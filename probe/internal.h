/* The table of back ends, and the steps that turn their candidates into an inventory. */
#pragma once

#include "probe/backend/backend.h"

extern const struct backend *const backends[VENDOR_COUNT];

/* Settles every candidate's `card`, `id` and `uuid`. They must be in PCI and partition order. */
void identity_assign(struct discovery *discovery);

/* Names the model of every candidate whose back end did not. */
void models_assign(struct discovery *discovery);

/* Makes "Intel Arc A770" of the brand "Intel" and pci.ids' "DG2 [Arc A770]".
 * Public for the tests. */
void model_from_pci_name(char *model, size_t size, const char *brand, const char *name);

/* Fills the count x count matrix `links`. */
void links_describe(const struct candidate *gpus, size_t count, struct link *links);

/* `count` devices and their links, all zero, for inventory_free(); NULL if memory ran out. */
struct inventory *inventory_new(size_t count);
