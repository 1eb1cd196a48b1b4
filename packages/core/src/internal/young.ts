/**
 * A copy of a literal that is to live as long as a batch. V8 watches where literals are made: once a batch of them has
 * outlived a collection it makes all later ones in the old generation, and a long run takes a hundred megabytes more.
 * It does not watch copies.
 */
export const young = <A extends object>(literal: A): A => ({ ...literal })
