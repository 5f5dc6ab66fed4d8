export { RabbitTelemetryModule } from './telemetry-module.js';
