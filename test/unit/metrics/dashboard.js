'use strict';
const dashboard = require('../../../dashboards/streambed.json');

const panelQueries = dashboard.panels.flatMap(({ targets = [] }) =>
  targets.map(({ expr }) => expr),
);

module.exports = { dashboard, panelQueries };
