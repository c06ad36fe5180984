// Every operator that scenarios use. An area is a pair of files, areas/some.js and
// areas/SomeOperators.java. The first exports `operators`, by the kind of their input and by name:
//
//   gives         the kind of its result, if any
//   type          the type of the result's values, 'string' or 'long', if not that of the input
//   weight        how often it is drawn, 1 by default
//   repartitions  whether its result may come out of a new repartition topic
//   draw          adds the step's random settings, or returns false if it does not fit here
//   build         applies it to `input`; `f` has the callbacks, `options` the name and the store
//
// Serdes are given only where a type changes, so that scenarios test how they flow. An area may also
// export `amend(steps, { exempt })`, which takes out of a whole scenario what has no defined result.
'use strict';
const fs = require('node:fs');
const path = require('node:path');

const directory = path.join(__dirname, 'areas');
const AREAS = fs
  .readdirSync(directory)
  .filter((file) => file.endsWith('.js'))
  .sort()
  .map((file) => ({ area: path.basename(file, '.js'), ...require(path.join(directory, file)) }));

/** Each has an `id` of the form `area:kind.name`. */
const OPERATORS = AREAS.flatMap(({ area, operators }) =>
  Object.entries(operators).flatMap(([on, named]) =>
    Object.entries(named).map(([op, entry]) => ({
      ...entry,
      area,
      on,
      op,
      id: `${area}:${on}.${op}`,
    })),
  ),
);

module.exports = { AREAS, OPERATORS };
