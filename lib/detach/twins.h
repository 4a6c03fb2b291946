/* Finds the ends of a cut graph in its original, when renaming or merging has taken their names.
 *
 * Such an end is in doubt if a node beside it is one that an optimizer may have bypassed, since
 * that leaves the same graph as a cut does. That node is then taken to be inside the cut. */
#ifndef ONS_DETACH_TWINS_H
#define ONS_DETACH_TWINS_H

#include "detach/flow.h"

/* The caller has set `is_weight` in `before`, and each `twin` of `after` that a name or a reference
 * tells. This finds more from the nodes around those, and sets `stop` in `before` where the edited
 * graph is now fed under another name, or by another model. False if memory runs out. */
bool ons_twins_find(ons_flow *before, ons_flow *after);

/* Before marking: makes live each node that may have been bypassed after a value `in_doubt`. */
void ons_twins_revive(ons_flow *before);

#endif
