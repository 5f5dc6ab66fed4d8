export { IsEmailAddress } from './is-email-address.js';
export { Notice } from './notifications/notice.js';
export { NOTIFICATIONS, NotificationTopology } from './notifications/topology.js';
export { OrderPlaced, PaymentSettled, TestCard } from './orders/events.js';
export { ORDERS, OrderTopology } from './orders/topology.js';
