// Nexmark's queries, by name. q10 writes files and q12 depends on the wall clock, so both are left out.
export * from './aggregates';
export * from './joins';
export * from './stateless';
export * from './windows';
