/**
 * The grace of a window behind a repartition. Streambed needs none, but Java drops a backlog as late
 * unless the grace covers all of it, and both sides are to keep the same windows.
 */
export const WHOLE_RUN_MS = 3_600_000;
