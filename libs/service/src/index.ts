export { runService, setUpHttp } from './bootstrap.js';
export { ServiceConfig } from './config.js';
export { Database } from './database/database.js';
export { DatabaseModule } from './database/database.module.js';
export { ServiceModule } from './service.module.js';
