/* Intrusive doubly linked lists. A list is a link that stands for both of its ends. */
#ifndef FARO_OPAL_LIST_H
#define FARO_OPAL_LIST_H

#include "opal/util/util.h"

typedef struct faro_link {
    struct faro_link *next;
    struct faro_link *prev;
} faro_link_t;

static inline void faro_list_init(faro_link_t *list)
{
    list->next = list;
    list->prev = list;
}

static inline bool faro_list_is_empty(const faro_link_t *list)
{
    return list->next == list;
}

static inline void faro_list_insert_after(faro_link_t *place, faro_link_t *link)
{
    link->next = place->next;
    link->prev = place;
    place->next->prev = link;
    place->next = link;
}

static inline void faro_list_push_back(faro_link_t *list, faro_link_t *link)
{
    faro_list_insert_after(list->prev, link);
}

/* Leaves the link as an empty list, so removing it again is harmless. */
static inline void faro_list_remove(faro_link_t *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    faro_list_init(link);
}

/* NULL if the list is empty. */
static inline faro_link_t *faro_list_pop_front(faro_link_t *list)
{
    faro_link_t *first = list->next;
    if (first == list) {
        return NULL;
    }
    list->next = first->next;
    first->next->prev = list;
    faro_list_init(first);
    return first;
}

/* Moves all of `from` to the end of `list`. */
static inline void faro_list_splice(faro_link_t *list, faro_link_t *from)
{
    if (!faro_list_is_empty(from)) {
        from->next->prev = list->prev;
        list->prev->next = from->next;
        from->prev->next = list;
        list->prev = from->prev;
        faro_list_init(from);
    }
}

/* The body may remove `link`, but no other. */
#define FARO_LIST_FOR_EACH(link, list)                                                             \
    for (faro_link_t * (link) = (list)->next, *link##_next = (link)->next; (link) != (list);       \
         (link) = link##_next, link##_next = (link)->next)

#endif
